"""Suggests where a trial's metric is, from its log and files, when it ended with no value."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from ..record.folder import RunFolder, tail
from ..runner.metrics import numbers
from .groups import GroupSpec

_LINES_READ = 200
_MOST_SHOWN = 3
_LABELLED = re.compile(
    r"(?P<label>(?:\b(?:val|valid|validation|test|eval|dev|train|\w{1,40}'s) )?"
    r"\b[^\W\d][\w/@.-]{0,40})"
    rf"""(?P<sign>["']?(?: ?[=:]| +[│|](?= ))?) *(?<=[ =:]){numbers.wrapped(numbers.BARE)}""",
    re.IGNORECASE,
)
_METRIC_WORDS = re.compile(
    r"acc|loss|score|f1|auc|err|metric|reward|perplexity|ppl|mse|mae|bleu|rouge|iou|dice|result"
)
_MINIMIZED = re.compile("loss|err|perplexity|ppl|mse|mae")
_HELD_OUT = re.compile("val|test|dev")
# XGBoost and LightGBM number their data sets, and by custom the training set comes first.
_LATER_SET = re.compile(r"valid(?:ation)?_[1-9]")
_NUMBERED = re.compile(r"(?<=[-_=])\d+(?=/)")  # as in version_0/ and checkpoint-500/


def metric_hints(
    folder: RunFolder, run: str, trial: int, spec: GroupSpec, files: Sequence[str]
) -> str:
    """Lines for a person. `files` are in the trial's output folder, and may hold metrics."""
    lines, keys = [], []
    if found := _printed(folder, trial, spec):
        lines += ["These lines of its log look like a metric:", *(f"  | {n}" for n, _ in found)]
        keys += [f"metric_pattern={pattern}" for _, pattern in found[:1] if pattern]
    if names := _files(files):
        lines.append(f"These files of its output may hold one: {', '.join(names[:_MOST_SHOWN])}")
        keys.insert(0 if spec.trial.metric_file else len(keys), f"metric_file={names[0]}")
    if keys:
        lines.append("To read the finished trials again, with no new training:")
        lines.append(f"  remotetrial resume {run} --set {shlex.quote(keys[0])}")
    elif found:
        lines.append(
            "Copy the right line into `metric_pattern`, with {{name}} in place of its number. "
            "`remotetrial resume --set` then reads the finished trials again."
        )
    elif spec.function:
        lines.append("Return a number, or call `remotetrial.report`.")
    else:
        lines.append(
            "Nothing in its log or under {{output_dir}} looks like a metric. Have the script print "
            "one, and set `metric_pattern: 'accuracy={{accuracy}}'`."
        )
    return "\n".join(lines)


def likeliest_name(names: Iterable[str], metric: str | None) -> str:
    """Of the names that a trial reported, the one that its user may have meant by `metric`."""

    def rank(name: str) -> tuple[float, bool, bool]:
        likeness = SequenceMatcher(None, name.lower(), (metric or "").lower()).ratio()
        return likeness, bool(_METRIC_WORDS.search(name)), bool(_HELD_OUT.search(name))

    return max(names, key=rank)


def _printed(folder: RunFolder, trial: int, spec: GroupSpec) -> list[tuple[str, str | None]]:
    """The likeliest lines. Each has a pattern that reads it, if it may be what the user meant."""
    metric, goal = spec.metric, spec.goal
    asked = " ".join([metric or "", *(spec.trial.metric_pattern or ())]).lower()
    kinds = set(_METRIC_WORDS.findall(asked))
    ranked: dict[str, tuple[tuple[bool, bool, bool, int, int], str]] = {}  # by pattern
    for at, line in enumerate(_lines(folder, trial)):
        for match in _LABELLED.finditer(line):
            label = match["label"].lower()
            words = set(_METRIC_WORDS.findall(label))
            is_named = bool(metric and metric.lower() in label)
            suits_goal = not goal or (goal == "minimize") == bool(_MINIMIZED.search(label))
            fits = is_named or (bool(words & kinds) if kinds else bool(words) and suits_goal)
            if words or match["sign"]:
                name = metric or re.sub(r"\W+", "_", label).replace("step", "steps")
                start = "\\b" * bool(re.search(rf"\w{re.escape(match['label'])}", line))
                text = re.sub(r"[.|]", r"\\\g<0>", match["label"] + match["sign"])
                text = re.sub(" {2,}", " +", text)
                is_near = bool(_METRIC_WORDS.search(line.lower()))
                held_out = bool(_HELD_OUT.search(label)) + bool(_LATER_SET.match(label))
                rank = fits, is_named, is_near, fits * held_out, at
                ranked[f"{start}{text}{{{{{name}}}}}"] = rank, line
    best: dict[str, str | None] = {}
    for pattern, (rank, line) in sorted(ranked.items(), key=lambda each: each[1], reverse=True):
        best.setdefault(line[:200], pattern if rank[0] else None)
    return list(best.items())[:_MOST_SHOWN]


def _lines(folder: RunFolder, trial: int) -> Iterator[str]:
    for stream in ("stderr", "stdout"):
        text = tail(folder.stream(trial, stream), _LINES_READ)
        yield from (line[:1000] for line in re.sub(r"\x1b\[[0-9;]*\w", "", text).split("\n"))


def _files(files: Sequence[str]) -> list[str]:
    """As values of `metric_file`, the likeliest first."""
    names = {
        _NUMBERED.sub("*", posixpath.dirname(name) + "/").rstrip("/") or "."
        if "tfevents" in name
        else _NUMBERED.sub("*", name): bool(
            re.search("tfevents|metric|result|state|history|log|score|eval", name)
        )
        for name in files
        if not re.search("config|token|vocab|args|param", posixpath.basename(name))
    }
    return sorted(names, key=lambda name: not names[name])
