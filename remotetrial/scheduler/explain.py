"""Puts the machines' verdicts into a few sentences, however many machines there are."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from ..model.gpus import Gpu
from .books import Booking, fewest_gpus
from .capacity import could_hold
from .demands import Demand
from .fit import Fit
from .fleet import RankedMachines
from .messages import Elastic, Request
from .obstacles import Obstacle, Wait, count
from .placement import Keep, View

_CAUSES_SHOWN = 4
_CAUSES_SHOWN_IN_A_REFUSAL = 12
_MACHINES_SHOWN = 3

ABOUT_TO_START = "It is about to start."


@attrs.frozen
class Explanation:
    text: str
    blocked: bool  # by something other than this run's own trials and settings


class _Causes:
    """Obstacles with the places they apply to. Equal ones are told once."""

    def __init__(self, verdicts: Iterable[Fit]) -> None:
        self.places: dict[Obstacle, dict[str, list[Gpu]]] = {}
        self._trials: dict[Obstacle, set[Booking]] = {}  # ours, on all the GPUs of an obstacle
        for verdict in sorted(verdicts, key=lambda verdict: verdict.host.ordinal):
            for gpu, obstacle in verdict.obstacles():
                self.add(verdict.host.name, obstacle, gpu)
                if gpu and obstacle.rule:
                    self._trials.setdefault(obstacle, set()).update(verdict.host.on_gpu[gpu.uuid])

    @property
    def are_routine(self) -> bool:
        return all(obstacle.is_routine for obstacle in self.places)

    def add(self, machine: str, obstacle: Obstacle, gpu: Gpu | None = None) -> None:
        gpus = self.places.setdefault(obstacle, {}).setdefault(machine, [])
        if gpu:
            gpus.append(gpu)

    def sentences(self, most: int, *more_fixes: str) -> list[str]:
        # What a person can do something about comes before this run's own trials.
        obstacles = sorted(self.places, key=lambda each: (not each.watch, -each.wait))
        shown, hidden = obstacles[:most], obstacles[most:]
        sentences = [f"{_where(self.places[each])}: {self._text(each)}" for each in shown]
        if hidden:
            machines = {name for each in hidden for name in self.places[each]}
            sentences.append(
                f"And {count(len(hidden), 'more reason')} on {count(len(machines), 'machine')}"
            )
        fixes = dict.fromkeys([*(each.fix for each in obstacles if each.fix), *more_fixes])
        if fixes:
            aim = "For more at once" if self.places and self.are_routine else "To change that"
            sentences.append(f"{aim}, {' or '.join(fixes)}")
        return sentences

    def _text(self, obstacle: Obstacle) -> str:
        """An obstacle's own text is about one GPU or machine. This is about all its places."""
        if obstacle.rule:
            trials = count(len(self._trials[obstacle]), "trial")
            whose = "" if self.are_routine else " of this run"
            return f"running {trials}{whose}, and {obstacle.rule}"
        if len(self.places[obstacle]) > 1 and obstacle.text.startswith("it runs "):
            return "each" + obstacle.text.removeprefix("it")
        return obstacle.text


def _where(places: dict[str, list[Gpu]]) -> str:
    names = [f"{name} {_gpus(gpus)}" if gpus else name for name, gpus in places.items()]
    if len(names) <= _MACHINES_SHOWN:
        return ", ".join(names)
    others = count(len(names) - _MACHINES_SHOWN, "more machine")
    return f"{', '.join(names[:_MACHINES_SHOWN])} and {others}"


def _gpus(gpus: list[Gpu]) -> str:
    indices = sorted({gpu.index for gpu in gpus})
    if len(indices) == 1:
        return f"GPU {indices[0]}"
    if indices[-1] - indices[0] == len(indices) - 1:
        return f"GPUs {indices[0]}-{indices[-1]}"
    return f"GPUs {','.join(map(str, indices))}"


def _paragraph(sentences: list[str]) -> str:
    return " ".join(each if each.endswith((".", "?")) else f"{each}." for each in sentences)


def why(fleet: RankedMachines, demand: Demand, keep: Keep | None) -> Explanation:
    for scope in (None, demand.group):
        if fleet.headroom(scope) <= 0:
            running = count(fleet.running[scope], "trial")
            text = f"`concurrency` is {fleet.limits[scope]}, with {running} running."
            return Explanation(text, blocked=False)
    view, request = View.of(fleet, demand, keep), demand.request
    if view.places():
        return Explanation(ABOUT_TO_START, blocked=False)
    verdicts = [view.narrow(verdict) for verdict in fleet.ranking(view.shape)]
    causes = _Causes(verdict for verdict in verdicts if verdict.wait < Wait.UNUSABLE)
    for source in fleet.elastic.values():
        if source.machines and source.reason and could_hold(source, request):
            causes.add(source.source, Obstacle(Wait.OUTSIDE, source.reason))
    sentences = causes.sentences(_CAUSES_SHOWN)
    if request.nodes > 1:
        ready = sum(verdict.wait is Wait.NOTHING for verdict in verdicts)
        sentences.insert(0, f"It needs {request.nodes} machines at once, and has {ready}")
    elif fewest_gpus(request) > 1:
        sentences.insert(0, f"It needs {fewest_gpus(request)} GPUs on one machine")
    if view.only:
        sentences.insert(0, f"It waits for {view.only}, which has its output folder")
    if causes.places and causes.are_routine and (ahead := fleet.running[None]):
        sentences.insert(0, f"Queued behind this run's {count(ahead, 'running trial')}")
    text = _paragraph(sentences or ["No machine can take it yet"])
    return Explanation(text, blocked=not causes.are_routine)


def misfit(verdict: Fit) -> str | None:
    if verdict.wait < Wait.UNUSABLE:
        return None
    return "; ".join(
        f"GPU {gpu.index}: {obstacle.text}" if gpu else obstacle.text
        for gpu, obstacle in verdict.obstacles()
    )


def hopeless(fleet: RankedMachines, demand: Demand) -> bool:
    """Whether too few machines, present or to come, could ever hold the demand's trials."""
    request = demand.request
    present = len(fleet.ranking(fleet.shape(demand.group, request)))
    return present + _to_come(fleet, request) < request.nodes


def _to_come(fleet: RankedMachines, request: Request) -> int:
    return sum(each.machines for each in fleet.elastic.values() if could_hold(each, request))


def refusal(fleet: RankedMachines, demand: Demand) -> tuple[str, bool]:
    """Why a hopeless demand is refused, and whether its request is at fault."""
    request = demand.request
    ranking = fleet.ranking(fleet.shape(demand.group, request))
    never = [each for each in ranking.verdicts.values() if each.wait >= Wait.UNUSABLE]
    causes = _Causes(never)
    waits = {verdict.wait for verdict in never}
    for source in fleet.elastic.values():
        if obstacle := _elastic_obstacle(source, request):
            causes.add(source.source, obstacle)
            waits.add(obstacle.wait)
    usable = len(ranking) + _to_come(fleet, request)
    if not waits and not usable:
        return "There is no machine to run on. Add one to `machines`.", False
    # A machine that was seen to be large enough shows that the request is not at fault.
    lost = any(each.wait is Wait.UNUSABLE and each.host.gpus is not None for each in never)
    too_large = Wait.UNUSABLE not in waits or (Wait.TOO_SMALL in waits and not lost)
    if request.nodes > 1:
        opening = f"Trials need {request.nodes} machines, but {usable} can hold them"
        fixes = ["lower `nodes`", "add a machine"]
    elif too_large:
        opening, fixes = "No machine can hold these trials", ["add a larger machine"]
    else:
        opening, fixes = "No machine could be used", []
    return _paragraph([opening, *causes.sentences(_CAUSES_SHOWN_IN_A_REFUSAL, *fixes)]), too_large


def _elastic_obstacle(source: Elastic, request: Request) -> Obstacle | None:
    if not source.machines:
        return Obstacle(Wait.UNUSABLE, source.reason) if source.reason else None
    if could_hold(source, request):
        return None
    need = fewest_gpus(request)
    if source.gpus is not None and source.gpus < need:
        text = f"trials need {count(need, 'GPU')}, but its jobs have {source.gpus}"
        return Obstacle(Wait.TOO_SMALL, text, "raise `gpus_per_job`")
    text = f"trials need {count(request.cpus or 0, 'core')}, but its jobs have {source.cores}"
    return Obstacle(Wait.TOO_SMALL, text, "raise `cpus_per_job`")
