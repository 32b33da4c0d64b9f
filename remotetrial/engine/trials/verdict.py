"""Says what an attempt's outcomes mean: a success, a failure and its cause, or a loss."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import attrs

from ...model.signals import SIGNAL_NAMES
from ...runner.protocol import Outcome
from .states import Attempt

PAUSED = "it was paused, to give its GPU up"
_NOT_ITS_FAULT = ("interrupted", "abandoned")


@attrs.frozen
class Verdict:
    """What an attempt's end means.

    `lost` and `interrupted` attempts run again without using up `retries`.
    """

    kind: Literal["succeeded", "failed", "pruned", "cancelled", "lost", "interrupted"]
    reason: str | None = None
    code: int | None = None
    rank: int = 0  # whose log tells the cause
    out_of_memory: bool = False
    shared: bool = False  # another program was on its GPU


def judge(attempt: Attempt) -> Verdict:
    outcomes = attempt.outcomes
    trial, spec = attempt.trial.row, attempt.trial.group.spec
    if all(each["code"] == 0 and "stopped" not in each for each in outcomes):
        return Verdict("succeeded", code=0)
    outcome = _first_failure(outcomes)
    machine = attempt.parts[outcomes.index(outcome)].machine
    code, stopped = outcome["code"], outcome.get("stopped")
    if stopped == "pruned" and "pruned_at" in outcome:
        return Verdict("pruned", f"pruned at step {outcome['pruned_at']}", code)
    if trial.stop == "pruned" or stopped == "pruned":
        return Verdict("pruned", "the pruner stopped it", code)
    if trial.stop:
        return Verdict("cancelled", "it was cancelled", code)
    if stopped == "paused":
        return Verdict("interrupted", PAUSED)
    if stopped in _NOT_ITS_FAULT:
        return Verdict("interrupted", "the run was stopped")
    if stopped == "evicted":
        return Verdict("lost", f"{machine} shut down, or its job ended")
    if outcome.get("lost"):
        return Verdict("lost", outcome.get("why") or f"its processes on {machine} vanished")
    if stopped == "timeout":
        seconds = outcome.get("timeout")  # an earlier release's keeper does not say
        reason = "it passed its timeout" + (f" of {seconds:g} s" if seconds else "")
        return Verdict("pruned" if spec.compat else "failed", reason, code)
    rank = max(outcome.get("rank", 0), 0)
    reason = _cause(outcome)
    if spec.trial.ranks * spec.trial.nodes > 1 and outcome.get("rank", -1) >= 0:
        reason = f"rank {rank} on {machine}: {reason}"
    oom = bool(outcome.get("gpu_oom"))
    return Verdict("failed", reason, code, rank, oom, bool(outcome.get("shared")))


def _first_failure(outcomes: Sequence[Outcome]) -> Outcome:
    """A lost machine makes the other ranks fail, often before it is known to be lost."""

    def precedence(outcome: Outcome) -> tuple[int, float]:
        stopped = outcome.get("stopped")
        if outcome.get("lost") or stopped == "evicted":
            return 0, 0
        if stopped == "another rank" or (outcome["code"] == 0 and not stopped):
            return 2, 0
        return 1, outcome.get("failed_at") or outcome["ended"]

    return min(outcomes, key=precedence)


def _cause(outcome: Outcome) -> str:
    code = outcome["code"]
    if code is None:
        return f"it could not start: {outcome.get('error')}"
    if outcome.get("gpu_oom"):
        return "out of GPU memory"
    if outcome.get("kernel_oom"):
        return "killed by the kernel's out-of-memory killer (SIGKILL)"
    who = "`setup` failed with " if outcome.get("rank") == -1 else ""
    number = -code if code < 0 else code - 128
    if number not in SIGNAL_NAMES:
        return f"{who}exit status {code}" if code > 0 else f"killed by signal {number}"
    name = SIGNAL_NAMES[number]
    return f"killed by {name}" if code < 0 else f"{who}exit status {code} (killed by {name})"
