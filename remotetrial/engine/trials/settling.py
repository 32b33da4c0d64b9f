"""Decides what an attempt's end means for its trial: a result, or another attempt."""

from __future__ import annotations

import attrs

from ...record import Record
from ...record.folder import tail
from ...runner.protocol import Doubt
from ...template.backslashes import command_doubts
from ..advice import Advice
from ..events import Events
from ..machines.health import Health
from ..turns import Turns
from .attempts import Attempts
from .cleanup import Cleanup
from .queue import MOST_LOSSES, Trials
from .states import Attempt
from .tally import CHECKPOINT, RUN, fill_in, why_no_value
from .verdict import PAUSED, Verdict, judge

_STRAYED = (
    "it was seen on GPU {} of {}, which was not given to it. The script probably sets "
    "CUDA_VISIBLE_DEVICES itself: take that line out."
)


@attrs.frozen
class Settler:
    """Takes each attempt that is over, and counts it against `retries` or stores its result."""

    _record: Record
    _turns: Turns
    _events: Events
    _trials: Trials
    _attempts: Attempts
    _health: Health
    _cleanup: Cleanup
    _advice: Advice

    def over(self, attempt: Attempt) -> None:
        verdict, is_held = judge(attempt), False
        if verdict.kind == "succeeded":
            self._health.succeeded(attempt)
        elif verdict.kind == "failed" and not (
            verdict.out_of_memory or self._turns.paused or attempt.retries
        ):
            timed_out = attempt.outcomes[0].get("stopped") == "timeout"
            is_held = not timed_out and self._health.holds(attempt, self._explain(attempt, verdict))
        self.carry_out_rulings()
        if not is_held:
            self._settle(attempt, verdict)
        self._turns.wake()

    def carry_out_rulings(self) -> None:
        """On the quick failures that `Health` has held back."""
        while self._health.rulings:
            ruling = self._health.rulings.popleft()
            if ruling.avoid is None:
                self._settle(ruling.attempt, judge(ruling.attempt))
            else:
                self._excuse(ruling.attempt, ruling.avoid)

    def _excuse(self, attempt: Attempt, avoid: frozenset[str]) -> None:
        verdict = judge(attempt)
        if verdict.kind != "failed":  # it was cancelled meanwhile
            self._settle(attempt, verdict)
            return
        if attempt.trial.group.spec.is_portable:
            attempt.row.places[0]["has_outputs"] = attempt.outcomes[0].get("has_outputs", False)
            self._trials.note_home(attempt.trial, attempt.row)
        self._close(attempt, "failed", is_last=False)
        self._trials.again(attempt.trial, attempt, self._explain(attempt, verdict))
        self._trials.queue(attempt.trial, urgent=True, avoid=avoid)

    def _settle(self, attempt: Attempt, verdict: Verdict) -> None:
        trial, row = attempt.trial, attempt.trial.row
        kind, reason, again = verdict.kind, verdict.reason, verdict.kind == "interrupted"
        if kind == "lost":
            row.losses += 1
            again = row.losses < MOST_LOSSES
            reason = reason if again else f"{reason}, and it was lost {MOST_LOSSES} times"
        elif kind == "failed":
            reason = self._explain(attempt, verdict)
            if verdict.out_of_memory and verdict.shared and not row.alone:
                row.alone = again = True
                reason = "out of memory on a shared GPU, so it gets one to itself"
            else:
                row.failures += 1
                again = row.failures <= trial.group.spec.trial.retries
        elif kind == "pruned" and "pruned_at" in attempt.outcomes[0]:
            row.stop, row.reason = "pruned", reason
        row.attempts = attempt.row.number
        if again or trial.group.spec.trial.can_resume:
            for place, outcome in zip(attempt.row.places, attempt.outcomes, strict=True):
                # A machine that is out of reach could not say.
                may_have = trial.group.spec.is_portable and attempt.has_begun
                place["has_outputs"] = outcome.get("has_outputs", may_have)
        if again:
            for source, text in attempt.outcomes[0].get("warnings", ()):
                if source == "grace":
                    self._events.warn(f"Trial {row.number}", text)
            self._trials.note_home(trial, attempt.row, waits=reason != PAUSED)
        self._close(attempt, kind, is_last=not again)
        if again:
            self._trials.again(trial, attempt, reason)
            if not self._attempts.follow_retry(attempt):
                self._trials.queue(trial, urgent=True)
            return
        self._attempts.drop_retries(attempt)
        self._read_value(attempt)
        row.started, row.ended = attempt.row.started, attempt.row.ended
        row.exit_code, row.rank = verdict.code, verdict.rank
        peaks = (outcome.get("peak_mib") or 0 for outcome in attempt.outcomes)
        row.peak_mib = max(peaks) or None
        if kind == "succeeded":
            reason = self._without_value(attempt) or attempt.note
        elif row.stop:
            reason = row.reason or reason
        self._trials.finish(trial, "failed" if kind in ("lost", "interrupted") else kind, reason)

    def _read_value(self, attempt: Attempt) -> None:
        row, call = attempt.trial.row, attempt.trial.call
        warnings: list[Doubt] = [(RUN, text) for text in command_doubts(call.get("command", ""))]
        warnings += [each for each in row.warnings or () if each[0] == CHECKPOINT]
        if again := attempt.reread:
            again.store(self._record.journal, attempt.row)
            attempt.tally = again.tally
            attempt.outcomes[0].update({"warnings": again.warnings, "files": again.files})
        for part, outcome in zip(attempt.parts, attempt.outcomes, strict=True):
            warnings += outcome.get("warnings", ())
            if gpus := outcome.get("strayed_to"):
                warnings.append((RUN, _STRAYED.format(", ".join(map(str, gpus)), part.machine)))
        fill_in(attempt.trial.group.spec, row, attempt.tally, warnings)
        for text in row.warning_texts:
            self._events.warn(f"Trial {row.number}", text)

    def _without_value(self, attempt: Attempt) -> str | None:
        trial, tally = attempt.trial, attempt.tally
        reason = why_no_value(trial.group.spec, tally)
        if reason and not tally.chosen():
            trial.lacks_metric = True
            files = attempt.outcomes[0].get("files", ())
            self._advice.on_no_value(trial.group.spec, trial.row, reason, tally, files)
        return reason

    def _explain(self, attempt: Attempt, verdict: Verdict) -> str:
        """The cause, with the last thing that the trial said about it."""
        reason = verdict.reason or ""
        if verdict.code is None or attempt.outcomes[0].get("stopped") == "timeout":
            return reason
        folder, number = self._record.folder, attempt.row.trial
        errors, output = (
            tail(folder.stream(number, s, verdict.rank), 20) for s in ("stderr", "stdout")
        )
        if errors and verdict.code > 0:
            reason += ": " + errors.rpartition("\n")[2].strip()[:300]
        hint = self._advice.kept_back(attempt.trial.group, f"{errors}\n{output}")
        return f"{reason} ({hint})" if hint else reason

    def _close(self, attempt: Attempt, outcome: str, *, is_last: bool) -> None:
        attempt.row.places = [place.copy() for place in attempt.row.places]  # its successor's too
        for place, ending in zip(attempt.row.places, attempt.outcomes, strict=True):
            if "ran" in ending:
                place["ran"] = ending["ran"]
            if "outputs" in ending:
                place["outputs"], place["has_outputs"] = ending["outputs"], bool(ending["outputs"])
        self._attempts.close(attempt, outcome)
        self._cleanup.add(attempt, is_last=is_last)
