"""Telling a broken machine or GPU from trials that would fail anywhere.

A quick failure is not recorded at once. If more follow in the same spot while trials work
elsewhere, that spot pauses and one of its trials runs elsewhere. Success there convicts the spot,
and all its failures run again. Otherwise they stand.
"""

from __future__ import annotations

import collections
import time
from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

import attrs

from ..events import Events
from ..trials.states import Attempt, Trial
from .exclusions import Cause
from .host import Host

Spot: TypeAlias = tuple[str, tuple[str, ...]]  # a machine, and GPUs on it or none

QUICK = 30.0
STREAK = 3
ASIDE = 600.0
_DRAWING = 3.0  # a sampler that learns may leave a slot empty for this long


@attrs.define
class _Case:
    """The quick failures that are held back for one spot."""

    held: list[Attempt] = attrs.field(factory=list)
    longest: float = 0.0
    paused_at: float | None = None
    witness: Trial | None = None  # the trial that runs elsewhere
    patient_until: float = 0.0  # an empty slot means nothing before then
    cause: str = ""


@attrs.frozen
class Ruling:
    """What to do about a held failure: record it or, with `avoid`, run its trial elsewhere."""

    attempt: Attempt
    avoid: frozenset[str] | None = None


class Health:
    """Judges quick failures. Its caller takes the `rulings` away, and carries them out."""

    def __init__(
        self, hosts: Mapping[str, Host], attempts: Collection[Attempt], events: Events
    ) -> None:
        self.rulings: collections.deque[Ruling] = collections.deque()
        self._hosts = hosts
        self._attempts = attempts  # the open ones
        self._events = events
        self._cases: dict[Spot, _Case] = {}
        self._worked: dict[Spot, bool] = {}  # by its latest attempt
        self._streaks: dict[Spot, int] = {}  # where more than `STREAK` failures are needed
        self._proven: set[str] = set()  # machines on which some trial has worked
        self._failures: collections.Counter[str] = collections.Counter()  # quick ones, by machine
        self._aside: dict[Spot, float] = {}  # until when

    def succeeded(self, attempt: Attempt) -> None:
        spot = _spot(attempt)
        self._worked[spot] = True
        self._proven.add(spot[0])
        self._streaks.setdefault(spot, 2 * STREAK)
        for suspect, case in tuple(self._cases.items()):
            if suspect == spot:
                self._acquit(spot)
            elif case.witness is attempt.trial:
                self._convict(suspect)

    def holds(self, attempt: Attempt, cause: str) -> bool:
        """Whether this failure waits for a judgement."""
        spot = _spot(attempt)
        lasted = (attempt.row.ended or 0) - (attempt.row.started or 0)
        # One job's failure says nothing of the next, and no job may run twice for a test.
        if lasted > QUICK or len(attempt.parts) > 1 or attempt.trial.group.spec.job:
            return False
        self._worked[spot] = False
        self._failures[spot[0]] += 1
        if spot in self._aside:
            self.rulings.append(Ruling(attempt, frozenset()))
            return True
        for suspect, case in tuple(self._cases.items()):
            if case.witness is attempt.trial:
                self._acquit(suspect)
                return False
        if not any(self._alternatives(spot)):
            return False
        case = self._cases.setdefault(spot, _Case())
        case.held.append(attempt)
        case.longest, case.cause = max(case.longest, lasted), cause
        search = attempt.trial.group.spec.search
        if search and search.learns:
            case.patient_until = time.time() + _DRAWING
        if case.paused_at is None and len(case.held) >= self._streaks.get(spot, STREAK):
            self._pause(spot, len(case.held))
        return True

    def _pause(self, spot: Spot, failures: int) -> None:
        self._cases[spot].paused_at = time.time()
        self._exclude(spot, Cause.SUSPECT, f"{failures} trials in a row failed there at once")

    def review(self) -> None:
        """Call it after the scheduler's decisions, and now and then."""
        now = time.time()
        for spot, until in tuple(self._aside.items()):
            host = self._hosts.get(spot[0])  # one that was listed anew starts afresh
            holds = host and host.exclusions.has(Cause.BROKEN, spot[1]) and now <= until
            if not (holds and any(self._alternatives(spot, even_failing=True))):
                del self._aside[spot]
                self._lift(spot, Cause.BROKEN)
        if not self._cases:
            return
        ages: dict[Spot, float] = {}  # of the oldest attempt at work in each spot
        for attempt in self._attempts:
            if not (attempt.is_over or attempt.row.places[0].get("ahead")):
                age = now - (attempt.row.started or now)
                ages[_spot(attempt)] = max(age, ages.get(_spot(attempt), 0))
        for spot in tuple(self._cases):
            if spot in self._cases:
                self._review(spot, self._cases[spot], ages, now)

    def _review(self, spot: Spot, case: _Case, ages: dict[Spot, float], now: float) -> None:
        survival = 2 * case.longest + 2
        self._proven.update(each[0] for each, age in ages.items() if age > survival)
        if witness := case.witness:
            rerun = witness.attempt
            if rerun and not rerun.is_over and now - (rerun.row.started or now) > survival:
                self._convict(spot)
                return
            if witness.has_ended:
                self._acquit(spot)
                return
        if case.paused_at is None:
            self._review_unpaused(spot, case, ages, now)
        elif witness:
            if not (witness.attempt or self._has_room_for_witness(spot)):
                self._acquit(spot)
            elif now - case.paused_at > ASIDE:  # it still waits for a slot, so one more tries here
                case.paused_at = None
                self._streaks[spot] = len(case.held) + 1
                case.patient_until = now + _DRAWING
                self._lift(spot, Cause.SUSPECT)
        else:
            self._seek_witness(spot, case, ages, now)

    def _seek_witness(self, spot: Spot, case: _Case, ages: dict[Spot, float], now: float) -> None:
        assert case.paused_at is not None
        survival = 2 * case.longest + 2
        others = [each for each in {*self._worked, *ages} if _apart(each, spot)]
        hosts = self._hosts.values()
        if any(self._worked.get(each) or ages.get(each, 0) > survival for each in others):
            self._call_witness(case)
        elif not any(self._alternatives(spot)):
            self._acquit(spot)
        elif any(host.is_getting_ready for host in hosts):
            case.patient_until = now + _DRAWING
        elif any(each in ages for each in others) or any(c.witness for c in self._cases.values()):
            if now - max(case.patient_until, case.paused_at) > QUICK + survival:
                self._acquit(spot)
        elif spot[0] not in self._proven and any(
            host.is_up and host.name not in self._failures for host in hosts
        ):
            self._call_witness(case)  # it had taken every trial before the others were ready
        elif now > case.patient_until:
            self._acquit(spot)

    def _call_witness(self, case: _Case) -> None:
        attempt = case.held.pop()
        case.witness = attempt.trial
        self.rulings.append(Ruling(attempt, self._suspects()))

    def _review_unpaused(
        self, spot: Spot, case: _Case, ages: dict[Spot, float], now: float
    ) -> None:
        if spot in ages:
            if ages[spot] > 2 * case.longest + 2:
                self._acquit(spot)
            return
        if now < case.patient_until or case.witness:
            return
        # No trial is left to fail here. On a machine where none has worked, its other GPUs' count.
        machine = spot[0]
        is_doubted = machine not in self._proven and any(
            not (host.is_hopeless or host.is_leaving or host.name == machine)
            for host in self._hosts.values()
        )
        if is_doubted and any(each[0] == machine for each in ages):
            return
        if is_doubted and self._failures[machine] >= STREAK and spot not in self._streaks:
            self._pause(spot, self._failures[machine])
        else:
            self._acquit(spot)

    def _suspects(self) -> frozenset[str]:
        """The paused spots, and the whole of their machines where nothing has worked yet."""
        spots = [spot for spot, case in self._cases.items() if case.paused_at is not None]
        machines = {machine for machine, _ in spots} - self._proven
        return frozenset(machines.union(*(spot[1] or spot[:1] for spot in spots)))

    def _has_room_for_witness(self, spot: Spot) -> bool:
        return bool(set(self._alternatives(spot, even_failing=True)) - self._suspects())

    def _alternatives(self, spot: Spot, *, even_failing: bool = False) -> Iterator[str]:
        """The names of other machines and GPUs that might work."""
        failing = () if even_failing else (s for s, worked in self._worked.items() if not worked)
        bad = {name for each in (*failing, *self._aside, spot) for name in each[1] or each[:1]}
        for host in self._hosts.values():
            if not (host.is_hopeless or host.is_leaving):
                names = host.gpus if spot[1] and host.reading else [host.name]
                yield from (name for name in names if name not in bad)

    def _acquit(self, spot: Spot) -> None:
        case = self._cases.pop(spot)
        if case.paused_at is not None:
            self._streaks[spot] = 2 * self._streaks.get(spot, STREAK)
            self._lift(spot, Cause.SUSPECT)
        self.rulings += map(Ruling, case.held)

    def _convict(self, spot: Spot) -> None:
        case = self._cases.pop(spot)
        self._aside[spot] = time.time() + ASIDE
        reason = f"trials that work elsewhere fail there at once ({case.cause})"
        self._exclude(spot, Cause.BROKEN, reason)
        self._lift(spot, Cause.SUSPECT)
        host = self._hosts.get(spot[0])
        gpus = [str(host.gpus[uuid].index) for uuid in spot[1] if host and uuid in host.gpus]
        where = f"GPU {', '.join(gpus)} of {spot[0]}" if gpus else spot[0]
        self._events.notice(f"{where} is set aside for {ASIDE / 60:g} minutes: {reason}.", spot)
        for attempt in case.held:
            self.rulings.append(Ruling(attempt, frozenset(spot[1] or spot[:1])))

    def _exclude(self, spot: Spot, cause: Cause, reason: str) -> None:
        if host := self._hosts.get(spot[0]):
            host.exclusions.add(cause, reason, spot[1])

    def _lift(self, spot: Spot, cause: Cause) -> None:
        if host := self._hosts.get(spot[0]):
            host.exclusions.lift(cause, spot[1])

    def close(self) -> None:
        for spot in tuple(self._cases):
            self._acquit(spot)


def _spot(attempt: Attempt) -> Spot:
    place = attempt.row.places[0]
    return place["machine"], tuple(place["uuids"])


def _apart(one: Spot, other: Spot) -> bool:
    return one[0] != other[0] or (bool(one[1] and other[1]) and not set(one[1]) & set(other[1]))
