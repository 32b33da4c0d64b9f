"""`gpu_memory: auto`: learns from ended trials how many of a group's trials fit one GPU."""

from __future__ import annotations

import collections
import math
import statistics
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from ..model.wording import size_text
from ..scheduler import Request

if TYPE_CHECKING:
    from .machines.host import Host
    from .trials.states import Attempt

_HEADROOM = 1.15  # the probe looks only now and then
_STEP = 256  # MiB
_AFTER_A_CRASH = 1.5
_MOST_TRIALS = 16


class _Parameter:
    """The most memory that trials took at each end of a number's range, or at any other value."""

    def __init__(self) -> None:
        self._ends: list[tuple[float, int]] = []
        self._others: dict[str, int] = {}

    def add(self, value: Any, peak: int) -> None:
        if isinstance(value, bool) or not isinstance(value, int | float):
            self._others[repr(value)] = max(peak, self._others.get(repr(value), 0))
        else:
            known = [*self._ends, (value, peak)]
            self._ends = [min(known, key=lambda each: (each[0], -each[1])), max(known)]

    def extra(self, value: Any) -> float:
        """How much more than any seen so far a trial with this value may take."""
        if isinstance(value, bool) or not isinstance(value, int | float):
            peaks = self._others.values()
            makes_no_difference = len(peaks) > 2 and max(peaks) <= min(peaks) * _HEADROOM
            return 0 if repr(value) in self._others or makes_no_difference else math.inf
        if not self._ends:
            return math.inf
        (low, at_low), (high, at_high) = self._ends
        if low <= value <= high:
            return 0
        if low == high:  # as a batch size would, if it is one
            return max(0, at_high * (value / high - 1)) if high > 0 else math.inf
        slope = (at_high - at_low) / (high - low)
        return max(0, slope * (value - (high if value > high else low)))


class Packer:
    """`request` is what a trial like those seen so far asks for. At first that is a whole GPU."""

    def __init__(self, request: Request) -> None:
        self._alone = self.request = attrs.evolve(request, alone=True)
        self._peak = 0.0
        self._card = math.inf  # the smallest on which a trial of that peak is known to run
        self._loads = collections.deque[int](maxlen=20)
        self._parameters = collections.defaultdict[str, _Parameter](_Parameter)

    def request_for(self, parameters: Mapping[str, Any]) -> Request:
        extras = (self._parameters[name].extra(value) for name, value in parameters.items())
        return self._request(self._peak + sum(extras)) if self._peak else self._alone

    def see(self, attempt: Attempt, host: Host | None) -> None:
        """One that failed or was paused may have ended before it had all its memory."""
        outcome, uuids = attempt.outcomes[0], attempt.row.places[0]["uuids"]
        gpus = [host.gpus[uuid] for uuid in uuids if host and uuid in host.gpus]
        card = min((gpu.memory_total_mib or 0 for gpu in gpus), default=0)
        peak, stopped = outcome.get("peak_mib"), outcome.get("stopped")
        if outcome.get("gpu_oom") and outcome.get("shared"):
            self.note_crash(attempt.reserved_mib)
        elif peak and card and (stopped == "pruned" or (outcome["code"] == 0 and not stopped)):
            self.learn(attempt.trial.row.parameters, peak, outcome.get("load"), card)

    def learn(self, parameters: Mapping[str, Any], peak: int, load: int | None, card: int) -> None:
        """`load` is the trial's share of its GPU's time, in percent, and `card` that GPU's size."""
        if peak >= self._peak:
            self._peak, self._card = peak, card
        self._loads.extend([] if load is None else [load])
        for name, value in parameters.items():
            self._parameters[name].add(value, peak)
        self.request = self._request(self._peak)

    def note_crash(self, reserved: int) -> None:
        """A trial that had that much ran out of memory beside others."""
        if reserved:
            self._peak = max(self._peak, reserved / _HEADROOM * _AFTER_A_CRASH)
            self.request = self._request(self._peak)

    def _request(self, peak: float) -> Request:
        if peak * _HEADROOM >= self._card or self._card == math.inf:
            return self._alone
        memory = min(math.ceil(peak * _HEADROOM / _STEP) * _STEP, int(self._card))
        load = statistics.median(self._loads or [0])
        cap = max(1, min(_MOST_TRIALS, int(100 / max(1, load))))
        return attrs.evolve(self._alone, alone=False, gpu_memory=memory, cap=cap)

    @property
    def count(self) -> int:
        """How many trials fit a GPU like the one on which the largest ran."""
        memory, cap = self.request.gpu_memory, self.request.cap
        return min(cap, int(self._card // memory)) if memory and cap else 1

    def lesson(self) -> str:
        seen = f"trials may take {size_text(int(self._peak) << 20)}"
        if self._loads:
            seen += f" and {statistics.median(self._loads):.0f} % of a GPU's time"
        return f"`gpu_memory: auto`: {seen}, so such a GPU takes {self.count} at once."
