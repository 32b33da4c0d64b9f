"""How well a run used its GPUs: the time that it held each, of the time that it could have."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import attrs

from .meta import GpuNews, GpuUse
from .reader import Reader
from .rows import AttemptRow

Span: TypeAlias = tuple[float, float]
Place: TypeAlias = tuple[str, int | str | None]  # a machine, and its GPU if the trial had one

_LONGEST_GAP = 60.0  # between attempts, in a run that did not record when it was live


@attrs.frozen
class Track:
    held: float  # seconds, by this run's trials
    usable: float  # those, and the ones in which it stood free while the run was live
    others: list[Span]  # when someone else had it


@attrs.frozen
class Usage:
    live: list[Span]  # a dispatcher was at work, or trials went on without one
    tracks: dict[Place, Track]

    @property
    def seconds(self) -> float:
        return _length(self.live)

    @property
    def share(self) -> float | None:
        """Of all usable GPU time. None if no trial has held a GPU."""
        gpus = [track for (_, gpu), track in self.tracks.items() if gpu is not None]
        held = sum(each.held for each in gpus)
        return held / sum(each.usable for each in gpus) if held else None


def usage_of(reader: Reader, attempts: Sequence[AttemptRow], now: float | None) -> Usage:
    """`now` is None for a run that is not live."""
    news = reader.gpu_news()
    begun = [(each.started, each) for each in attempts if each.started is not None]
    moments = [*(each["at"] for each in news), *(each.ended or start for start, each in begun)]
    last = now or max(moments, default=0.0)
    held = defaultdict[Place, list[Span]](list)
    for start, attempt in begun:
        span = start, max(start, attempt.ended or (start if attempt.outcome else last))
        for place in attempt.places:
            gpus: Sequence[int | str | None] = place["gpus"] or ()
            for gpu in gpus or [None]:
                held[place["machine"], gpu].append(span)
    busy = _merged(span for spans in held.values() for span in spans)
    sessions, uses = _sessions(news, busy, now)
    first = sessions[0][0] if sessions else math.inf
    unrecorded = _merged(((a, min(b, first)) for a, b in busy if a < first), _LONGEST_GAP)
    if unrecorded:
        free = [(name, gpu) for name, gpus in reader.meta.free_gpus.items() for gpu in gpus]
        for each in (*free, *held):
            uses["usable"][each] += unrecorded
    live, tracks = _merged([*sessions, *unrecorded, *busy]), {}
    for each in dict.fromkeys([*held, *uses["usable"], *uses["others"]]):
        ours = _merged(held[each])
        usable = live if each[1] is None else _merged([*ours, *uses["usable"][each]])
        tracks[each] = Track(_length(ours), _length(usable), _merged(uses["others"][each]))
    return Usage(live, tracks)


def _sessions(
    news: Sequence[GpuNews], busy: Sequence[Span], now: float | None
) -> tuple[list[Span], dict[GpuUse, defaultdict[Place, list[Span]]]]:
    """Each dispatcher's time, to the end of the trials that it left, and its GPUs' uses in it."""
    opens = [at for at, each in enumerate(news) if each.get("opens")]
    sessions = []
    uses = defaultdict[GpuUse, defaultdict[Place, list[Span]]](lambda: defaultdict(list))
    for first, after in zip(opens, [*opens[1:], None], strict=False):
        own, limit = news[first:after], math.inf if after is None else news[after]["at"]
        at_work = bisect.bisect_left(busy, (limit,))
        end = max(own[-1]["at"], min(limit, busy[at_work - 1][1]) if at_work else 0)
        end = max(end, now or 0) if after is None else end
        sessions.append((own[0]["at"], end))
        until: dict[Place, float] = {}
        for each in reversed(own):
            for machine, gpu, use in each["gpus"]:
                uses[use][machine, gpu].append((each["at"], until.get((machine, gpu), end)))
                until[machine, gpu] = each["at"]
    return sessions, uses


def _merged(spans: Iterable[Span], gap: float = 0.0) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1] + gap:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _length(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)
