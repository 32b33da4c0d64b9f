"""Laying a scene out for a terminal of a given size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ...model.status import TrialStatus
from ...model.wording import duration_text
from ..text import counts_text, parameters_text, value_text
from .lines import Ruler
from .machines import machine_lines
from .observer import Scene

_LABEL = 10
_LONGEST_BAR = 40
_MOST_LINES = 40


class Painter:
    """Turns a scene into lines for a terminal.

    Its colours follow the terminal behind `file`, and NO_COLOR.
    """

    def __init__(self, file: TextIO) -> None:
        self._console = Console(file=file, force_terminal=True, soft_wrap=True)

    def paint(self, scene: Scene, width: int, height: int) -> list[str]:
        lines = _layout(Ruler(width, self._console.encoding), scene, min(height, _MOST_LINES))
        with self._console.capture() as captured:
            self._console.print(Text("\n").join(lines), end="")
        return captured.get().split("\n")


def _layout(ruler: Ruler, scene: Scene, height: int) -> list[Text]:
    is_tall = height > 16
    head = [*[Text()] * is_tall, _progress(ruler, scene), _counts(ruler, scene)]
    if best := scene.best:
        about = f"  trial {best.number}  {parameters_text(best.parameters)}"
        head.append(ruler.line(_label("Best"), (value_text(best.value), "bold cyan"), about))
        if best.warnings:
            head += ruler.paragraph(_label("Warning", "yellow"), best.warnings[0], 1 + is_tall)
    foot = []
    if scene.waiting and not scene.stopping:
        most = (3 if scene.running else 5) if is_tall else 1
        foot += ruler.paragraph(_label("Waiting", "yellow"), scene.waiting, most)
    if failure := scene.failure:
        where = f" on {failure.machine}" if failure.machine else ""
        text = f"trial {failure.number}{where}: {failure.reason}"
        foot += ruler.paragraph(_label("Failed", "red"), text, 2 if is_tall else 1)
    room = height - len(head) - len(foot) - bool(foot) - 2
    for_trials = min(len(scene.running) + 1, room * 2 // 5) if scene.running else 0
    machines = machine_lines(ruler, scene.machines, room - for_trials)
    trials = _running(ruler, scene.running, room - len(machines))
    lines = head
    for part in filter(None, (machines, trials, foot)):
        lines += [Text(), *part]
    return lines[:height]


def _label(word: str, colour: str = "") -> tuple[str, str]:
    return word.ljust(_LABEL), f"bold {colour}".strip()


def _progress(ruler: Ruler, scene: Scene) -> Text:
    title, ended = ruler.cut(scene.title, 24).ljust(_LABEL - 2), sum(scene.counts.values())
    numbers = f"{ended}/{scene.total}" if scene.total is not None else f"{ended} ended"
    times = _seconds(scene.elapsed)
    if scene.stopping:
        times += ", stopping"
    elif scene.left is not None and (scene.running or not scene.waiting):
        times += f", about {_seconds(max(1, scene.left))} left"
    shares = ended / (scene.total or float("inf")), scene.elapsed / (scene.duration or float("inf"))
    # The bar seldom changes its length, though the words beside it do.
    words = 2 * len(str(scene.total)) + 1 + (26 if len(times) <= 26 else 36)
    length = min(_LONGEST_BAR, ruler.width - cell_len(title) - 6 - words)
    if length < 5 or not (scene.total or scene.duration):
        return ruler.line((title, "bold"), f"  {numbers}  {times}")
    done = int(min(1, max(shares)) * length)
    full, empty = "━─" if ruler.is_unicode else "=-"
    bar = (full * done, "green"), (empty * (length - done), "dim")
    return ruler.line((title, "bold"), "  ", *bar, f"  {numbers}  {times}")


def _counts(ruler: Ruler, scene: Scene) -> Text:
    counts = {**scene.counts, "running": len(scene.running)}
    if scene.total is not None:
        counts["waiting"] = max(0, scene.total - sum(counts.values()))
    line = ruler.line(_label("Trials"), counts_text(counts))
    line.highlight_regex(r"\d+ failed", "red")
    return line


def _running(ruler: Ruler, trials: Sequence[TrialStatus], most: int) -> list[Text]:
    if not trials or most < 2:
        return []
    shown = trials if len(trials) < most else trials[: most - 2]
    head = ["TRIAL", "MACHINE", "GPU", "TIME", "STEP", "VALUE", "PARAMETERS"]
    rows = [
        [
            str(each.number),
            ruler.name(each.machine, 18),
            ruler.cut(",".join(map(str, each.gpus)), 9),
            _seconds(each.seconds),
            "" if each.step is None else str(each.step),
            "" if each.value is None else value_text(each.value),
            parameters_text(each.parameters, digits=3),
        ]
        for each in shown
    ]
    lines = ruler.table([head, *rows], right=("TRIAL", "TIME", "STEP")) if rows else []
    if rows and (hidden := len(trials) - len(shown)):
        lines.append(ruler.line((f"and {hidden} more running", "dim")))
    return lines


def _seconds(seconds: float) -> str:
    """Tenths would only flicker."""
    return f"{seconds:.0f} s" if seconds < 10 else duration_text(seconds)
