"""Gives GPUs back: those that the user releases, and a fair share to another user's waiting run."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ...errors import ConfigError
from ...model.gpus import Gpu, Rival
from ...record import Meta
from ...record.meta import Release
from ..events import Events
from ..trials.attempts import Attempts
from ..trials.states import Attempt
from .exclusions import Cause
from .host import Host

_HANDOVER = 30.0  # for which a GPU that has come free is left to the run that wanted it


class Releases:
    """They are in the journal, so they outlive a dispatcher."""

    def __init__(self, meta: Meta, hosts: Mapping[str, Host], attempts: Attempts) -> None:
        self._meta = meta
        self._hosts = hosts
        self._attempts = attempts
        self._all = meta.releases
        self._barred: set[tuple[Host, tuple[str, ...]]] = set()

    def add(self, target: str, seconds: float | None, *, when_done: bool) -> Host:
        """`target` is as the user typed it. It replaces earlier releases of those GPUs."""
        host, indices = self._find(target)
        until = None if seconds is None else time.time() + seconds
        kept = (each for each in self._all if not _is_within(each, host.name, indices))
        new = (
            Release(machine=host.name, gpu=index, until=until, when_done=when_done)
            for index in [*indices] or (None,)
        )
        self._meta.releases = self._all = [*kept, *new]
        self.review()
        return host

    def _find(self, target: str) -> tuple[Host, list[int]]:
        name, _, listed = target.rpartition(":")
        for text, gpus in ((target, ""), (name, listed)):
            same = [h for h in self._hosts.values() if text == h.name] or [
                h for h in self._hosts.values() if text == h.machine.host
            ]
            if len(same) == 1:
                return same[0], _indices(same[0], gpus)
        raise ConfigError(f"{target} is none of this run's machines: {', '.join(self._hosts)}.")

    def review(self) -> None:
        """Call it before each round of scheduling."""
        if not (self._all or self._barred):
            return
        now = time.time()
        if len(left := [r for r in self._all if now < (r["until"] or now + 1)]) < len(self._all):
            self._meta.releases = self._all = left
        barred = set()
        for release in self._all:
            if (host := self._hosts.get(release["machine"])) is None:
                continue
            uuids = tuple(gpu.uuid for gpu in host.gpus.values() if gpu.index == release["gpu"])
            if uuids or release["gpu"] is None:
                barred.add((host, uuids))
                for attempt in () if release["when_done"] else _on(self._attempts, host, uuids):
                    self._attempts.pause(attempt)
        for host, uuids in self._barred - barred:
            host.exclusions.lift(Cause.RELEASED, uuids)
        for host, uuids in barred - self._barred:
            host.exclusions.add(Cause.RELEASED, "you released it", uuids)
        self._barred = barred

    def end(self) -> None:
        """The run is over, and with it each release that had no time of its own."""
        self._meta.releases = [each for each in self._all if each["until"]]


def _is_within(release: Release, machine: str, indices: list[int]) -> bool:
    return release["machine"] == machine and (not indices or release["gpu"] in indices)


def _indices(host: Host, text: str) -> list[int]:
    if not re.fullmatch(r"(\d{1,3}(-\d{1,3})?(,|$))*", text):
        raise ConfigError(f"{text!r} is no list of GPUs. Write it as in {host.name}:0,2.")
    ends = (part.split("-") for part in text.split(",") if part)
    indices = [index for each in ends for index in range(int(each[0]), int(each[-1]) + 1)]
    known = sorted({gpu.index for gpu in host.gpus.values()})
    if text and host.reading and not (indices and set(indices) <= set(known)):
        raise ConfigError(f"{host.name} has the GPUs {known}, so {text} cannot be released.")
    return indices


def _on(attempts: Attempts, host: Host, uuids: tuple[str, ...]) -> Iterator[Attempt]:
    """With no `uuids`, all that are on that machine."""
    for attempt in attempts.on(host):
        places = (place for place in attempt.row.places if place["machine"] == host.name)
        if not uuids or any(uuid in uuids for place in places for uuid in place["uuids"]):
            yield attempt


class Yielding:
    """Applies `yield_after`. It gives GPUs only if we then still hold as many as their taker."""

    def __init__(self, hosts: Mapping[str, Host], attempts: Attempts, events: Events) -> None:
        self._hosts = hosts
        self._attempts = attempts
        self._events = events
        self._given: dict[tuple[Host, str], float] = {}  # by GPU: when we were last seen on it

    def each_second(self) -> None:
        for (host, uuid), at in list(self._given.items()):
            gpu = host.gpus.get(uuid)
            if any(each.row.ended is None for each in _on(self._attempts, host, (uuid,))):
                self._given[host, uuid] = time.monotonic()
            elif not (gpu and gpu.rivals) or gpu.holders or time.monotonic() > at + _HANDOVER:
                del self._given[host, uuid]
                host.exclusions.lift(Cause.YIELDED, (uuid,))
        giving = {host for host, _ in self._given}
        for host in self._hosts.values():
            rivals = {rival for gpu in host.gpus.values() for rival in gpu.rivals}
            if rivals and host.is_up and host not in giving:
                for rival in sorted(rivals, key=lambda each: _held_by(host, each.user)):
                    if self._give(host, rival):
                        break

    def _give(self, host: Host, rival: Rival) -> bool:
        ours = defaultdict[str, list[Attempt]](list)
        for gpu in host.gpus.values():
            if there := list(_on(self._attempts, host, (gpu.uuid,))):
                ours[gpu.uuid] = there
        wanted = [gpu for gpu in host.gpus.values() if rival in gpu.rivals and not gpu.holders]
        chosen = {gpu.uuid for gpu in wanted if gpu.uuid not in ours}
        paused: set[Attempt] = set()
        # The youngest go first, as they have least to lose if they cannot save.
        for gpu in sorted(wanted, key=lambda each: -_latest_start(ours.get(each.uuid, []))):
            if len(chosen) < rival.needs and all(map(_may_yield, ours.get(gpu.uuid, ()))):
                chosen.add(gpu.uuid)
                paused.update(ours.get(gpu.uuid, ()))
        left = sum(not paused.issuperset(there) for there in ours.values())
        if (
            not paused
            or len(chosen) < rival.needs
            or left < _held_by(host, rival.user) + rival.needs
        ):
            return False
        for uuid in chosen:
            self._given[host, uuid] = time.monotonic()
            host.exclusions.add(Cause.YIELDED, f"it is being left to {rival.user}", (uuid,))
        for attempt in paused:
            text = f"Trial {attempt.row.trial} gives its GPU on {host.name} to {rival.user}."
            self._events.notice(text, object())
            self._attempts.pause(attempt)
        return True


def _held_by(host: Host, user: str) -> int:
    def has(gpu: Gpu) -> bool:
        return any(holder.user == user for holder in gpu.holders)

    return sum(map(has, host.gpus.values()))


def _latest_start(attempts: list[Attempt]) -> float:
    return max((each.row.started or 0 for each in attempts), default=0)


def _may_yield(attempt: Attempt) -> bool:
    settings, started = attempt.trial.group.spec.trial, attempt.row.started
    if not (settings.yield_after and settings.can_resume and started) or attempt.stopping:
        return False
    return time.time() - started >= settings.yield_after
