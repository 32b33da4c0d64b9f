"""How long trials take on each machine, and so how many to send ahead to hide the network."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import attrs

from ...scheduler import Paced
from ..groups import Group
from ..machines.host import Host
from .states import Attempt

_OUR_DELAY = 0.004  # from hearing of an end to sending the next order, when busy
_WORTH_IT = 0.01  # the share of a slot's time that waiting would waste
_BATCH = 0.02  # further seconds of work, so that the runner can report ends in groups
_DEEPEST = 64
_REMEMBERED = 100  # trials, about, in a mean length


@attrs.define
class _Pace:
    usual: float  # a trial's length
    seen: int = 0
    depth: int = 0


class Pacing:
    """Sets how many trials are sent ahead to each machine, from how long its trials take."""

    def __init__(self, hosts: Mapping[str, Host], tell: Callable[[Paced], None]) -> None:
        self._hosts = hosts
        self._tell = tell
        self._paces: dict[int, dict[str, _Pace]] = {}  # by group and machine
        self._means: dict[tuple[int, str | None], tuple[float, int]] = {}  # with their counts

    def note(self, attempt: Attempt) -> None:
        """Learns from the length of an attempt that is over."""
        group, outcome = attempt.trial.group, attempt.outcomes[0]
        host, search = self._hosts.get(attempt.parts[0].machine), group.spec.search
        if not (host and "started" in outcome):
            return
        lasted = outcome["ended"] - outcome["started"]
        for key in (group.number, host.name), (group.number, None):
            mean, count = self._means.get(key, (0.0, 0))
            self._means[key] = mean + (lasted - mean) / (count + 1), min(count + 1, _REMEMBERED)
        if not (group.sends_ahead and host.link):
            return
        if search and search.goal and not attempt.tally.chosen():  # the search may soon give up
            return
        paces = self._paces.setdefault(group.number, {})
        pace = paces.get(host.name) or paces.setdefault(host.name, _Pace(lasted))
        pace.usual += (lasted - pace.usual) / 8
        share = (host.link.round_trip + _OUR_DELAY) / max(pace.usual, 1e-4)
        # The first to end may be one that crashed, among trials that take hours.
        enough = math.ceil(2 * share + _BATCH / max(pace.usual, 1e-4))
        depth = 0 if share < _WORTH_IT else min(_DEEPEST, enough, pace.seen)
        pace.seen += 1
        if depth > pace.depth or 2 * depth < pace.depth:  # each small drop would recall trials
            pace.depth = depth
            self._tell(Paced(host.name, group.request, depth))

    def usual(self, group: int, machine: str) -> float | None:
        """A trial's length there. The other machines' count for one trial, as it may be a fluke."""
        if (overall := self._means.get((group, None))) is None:
            return None
        mean, count = self._means.get((group, machine), (0.0, 0))
        return max(1e-3, (mean * count + overall[0]) / (count + 1))

    def end(self, group: Group) -> None:
        """No more of this group's trials are sent ahead."""
        group.sends_ahead = False
        for machine in self._paces.pop(group.number, ()):
            self._tell(Paced(machine, group.request, 0))
