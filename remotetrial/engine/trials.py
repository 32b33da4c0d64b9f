"""Unfinished trials, from the queue through their attempts to exactly one result."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any

from ..command.doubts import command_doubts
from ..errors import ConfigError
from ..hosts.link import Message
from ..model.results import Event, State
from ..record.folder import tail
from ..record.rows import TrialRow
from ..scheduler import Released, SendAhead, SetAside, Start, Wanted
from ..transport import Prompt
from .advice import Advice
from .attempts import Attempts
from .fleet import Fleet
from .forgetting import Forgetting
from .health import Health
from .host import Host
from .jobs import Job
from .pacing import Pacing
from .results import RUN, fill_in, why_no_value
from .run import Run
from .trial import Attempt, Trial
from .verdict import Verdict, judge

MOST_LOSSES = 20  # a trial may itself be what brings its machines down
_TROUBLE_PAUSE = 5.0
_WORTH_AN_FSYNC = 1.0  # seconds of work
_STRAYED = (
    "it was seen on GPU {} of {}, which was not given to it. The script probably sets "
    "CUDA_VISIBLE_DEVICES itself: take that line out."
)


class Trials:
    """A waiting trial is a demand with the trial's own number."""

    def __init__(self, run: Run, prompt: Prompt | None) -> None:
        self.unfinished: dict[int, Trial] = {}
        self.next_number = run.reader.next_number()
        self.on_result: Callable[[Trial], None] = lambda _: None
        self.attempts = Attempts(run, self)
        self.fleet = Fleet(run, self.attempts, prompt)
        hosts = self.attempts.hosts = self.fleet.hosts
        self.health = Health(run, self.attempts, self._uphold, self._excuse)
        self.forgetting = Forgetting(run, hosts)
        self.pacing = Pacing(run)
        self.advice = Advice(run, hosts)
        self._run = run

    @property
    def paused(self) -> bool:
        return self._run.paused

    def create(self, job: Job, parameters: Mapping[str, Any], **fields: Any) -> Trial:
        row = TrialRow(self.next_number, job.number, parameters, **fields)
        self.next_number += 1
        self._run.journal.save_trial(row)
        return self.adopt(job, row)

    def adopt(self, job: Job, row: TrialRow) -> Trial:
        trial = self.unfinished[row.number] = Trial(row, job)
        self.fleet.hold(job)
        return trial

    def queue(self, trial: Trial, *, urgent: bool, avoid: frozenset[str] = frozenset()) -> None:
        """A retry prefers the machine that has its output folder."""
        if not self.paused:
            trial.queued = True
            row = trial.row
            prefer = None if row.machine in avoid or trial.attempt else row.machine
            self._want(trial, count=1, urgent=urgent, prefer=prefer, avoid=avoid)

    def unqueue(self, trial: Trial) -> None:
        if trial.queued:
            trial.queued = False
            self._want(trial, count=0)

    def _want(self, trial: Trial, **fields: Any) -> None:
        job, number = trial.job.number, trial.row.number
        self._run.tell(Wanted(demand=number, group=job, request=trial.request, **fields))

    def start(self, trial: Trial, order: Start | SendAhead) -> None:
        trial.queued = False
        if self._abandon(trial) and trial.row.losses >= MOST_LOSSES:
            self._run.tell(Released(order.booking))
            self.finish(trial, "failed", f"it was lost with its machine {MOST_LOSSES} times")
            return
        try:
            what = trial.job.order(trial.call, trial.row.parameters)
        except ConfigError as error:
            self._run.tell(Released(order.booking))
            self.finish(trial, "failed", str(error))
            return
        self.advice.on_order(trial.job, what)
        self.attempts.start(trial, order, what)

    def _abandon(self, trial: Trial) -> bool:
        """Closes an attempt whose machine is lost. Its number is spent, as it may have begun."""
        if attempt := trial.attempt:
            trial.row.attempts = attempt.row.number
            trial.row.losses += attempt.has_begun
            self.attempts.note_stray(attempt.parts[0].machine)
            self.attempts.close(attempt, "lost")
            self._again(trial, attempt, f"{attempt.parts[0].machine} could not be reached")
        return attempt is not None

    def stop(self, trial: Trial, state: State, reason: str | None = None) -> None:
        """Ends a trial as `cancelled` or `pruned`, unless it ends by itself first."""
        if trial.has_ended or trial.row.stop:
            return
        trial.row.stop, trial.row.reason = state, reason
        self._run.journal.save_trial(trial.row)
        self._run.wake()
        if (attempt := trial.attempt) is None:
            self.finish(trial, state, reason or "it was cancelled before it started")
            return
        self.unqueue(trial)
        self.attempts.stop(attempt, state)
        if attempt.overdue:
            self._give_up(attempt, attempt.parts[0].machine)

    def answer(self, attempt: Attempt, data: bytes, parameters: Mapping[str, Any] | None) -> None:
        """Replies to a function's question, and records the `parameters` that it has chosen."""
        if parameters:
            attempt.trial.row.parameters = parameters
            self._run.journal.save_trial(attempt.trial.row)
            self._run.wake()
        if attempt.trial.attempt is attempt:
            self.attempts.answer(attempt, data)

    def machine_lost(self, host: Host) -> None:
        if host.link:  # it is back, and about to say what became of them
            return
        for attempt in self.attempts.on(host):
            if attempt.overdue or attempt.handed_over or attempt.unsent:
                continue
            if len(attempt.parts) > 1 or attempt.stopping or attempt.parts[0].outcome:
                self._give_up(attempt, host.name)
            else:  # it is given up only when a slot is found: the machine may be back sooner
                attempt.overdue = True
                self.attempts.release(attempt)
                self.queue(attempt.trial, urgent=True)

    def _give_up(self, attempt: Attempt, machine: str) -> None:
        why = f"{machine} could not be reached"
        if any(part.machine == machine and not part.outcome for part in attempt.parts):
            self.attempts.note_stray(machine)
        self.attempts.give_up(attempt, machine, {"lost": True, "why": why})

    def pause(self) -> None:
        self._run.paused, self._run.secrets.needed = True, False
        if self.fleet.hosts:
            self.attempts.keep_strays()
        for trial in self.unfinished.values():
            self.unqueue(trial)

    # What became of attempts

    def began(self, attempt: Attempt) -> None:
        row, place = attempt.trial.row, attempt.row.places[0]
        row.state, row.attempts, row.started = "running", attempt.row.number, attempt.row.started
        row.machine, row.gpus, row.gpu_model = place["machine"], place["gpus"], place["model"]
        row.value = row.metrics = row.ended = row.exit_code = row.peak_mib = row.warnings = None
        row.reason = row.reason if row.stop else None
        self._run.journal.save_trial(row)
        self._run.wake()
        self.advice.on_begin(attempt)
        if self._run.listeners:
            self._run.emit(Event(kind="started", trial=row.number, machine=row.machine))

    def returned(self, attempt: Attempt, refusal: Message) -> None:
        trial = attempt.trial
        if trouble := refusal.get("trouble"):
            self._run.spawn(self._rest(self.fleet.hosts[refusal["machine"]], trouble))
        if trial.row.stop:
            self.finish(
                trial, "cancelled", trial.row.reason or "it was cancelled before it started"
            )
        elif "error" in refusal:
            self.finish(trial, "failed", refusal["error"])
        else:
            self.queue(trial, urgent=True)

    async def _rest(self, host: Host, trouble: str) -> None:
        if not (host.aside or host.draining):
            host.aside = trouble
            self._run.notice(f"{host.name}: {trouble}.")
            self._run.tell(SetAside(host.name, None, trouble))
            await asyncio.sleep(_TROUBLE_PAUSE)
            host.aside = None
            if not host.draining:
                self._run.tell(SetAside(host.name, None, None))

    def found_again(self, attempt: Attempt) -> None:
        self.unqueue(attempt.trial)

    def over(self, attempt: Attempt) -> None:
        verdict, outcome = judge(attempt), attempt.parts[0].outcome or {}
        self.advice.on_end(attempt)
        if "started" in outcome and (host := self.fleet.hosts.get(attempt.parts[0].machine)):
            attempt.row.started = outcome["started"]
            search = attempt.trial.job.spec.search
            if attempt.tally.chosen() or not (search and search.goal):  # else it may soon give up
                self.pacing.note(host, attempt.trial.job, outcome["ended"] - outcome["started"])
        if verdict.kind == "succeeded":
            self.health.succeeded(attempt)
        elif verdict.kind == "failed" and not (verdict.out_of_memory or self.paused):
            timed_out = outcome.get("stopped") == "timeout"
            if not timed_out and self.health.holds(attempt, self._explain(attempt, verdict)):
                self._run.wake()
                return
        self._settle(attempt, verdict)

    def _uphold(self, attempt: Attempt) -> None:
        self._settle(attempt, judge(attempt))

    def _excuse(self, attempt: Attempt, avoid: frozenset[str]) -> None:
        verdict = judge(attempt)
        if verdict.kind != "failed":  # it was cancelled meanwhile
            self._settle(attempt, verdict)
            return
        self._close(attempt, "failed", is_last=False)
        self._again(attempt.trial, attempt, self._explain(attempt, verdict))
        self.queue(attempt.trial, urgent=True, avoid=avoid)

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
                again = row.failures <= trial.job.spec.trial.retries
        row.attempts = attempt.row.number
        self._close(attempt, kind, is_last=not again)
        if again:
            self._again(trial, attempt, reason)
            self.queue(trial, urgent=True)
            return
        self._read_value(attempt)
        row.started, row.ended = attempt.row.started, attempt.row.ended
        row.exit_code, row.rank = verdict.code, verdict.rank
        peaks = [(part.outcome or {}).get("peak_mib") or 0 for part in attempt.parts]
        row.peak_mib = max(peaks) or None
        if kind == "succeeded":
            reason = self._without_value(attempt) or attempt.note
        elif row.stop:
            reason = row.reason or reason
        self.finish(trial, "failed" if kind in ("lost", "interrupted") else kind, reason)

    def _read_value(self, attempt: Attempt) -> None:
        row, call = attempt.trial.row, attempt.trial.call
        warnings = [(RUN, text) for text in command_doubts(call.get("command", ""))]
        for part in attempt.parts:
            outcome = part.outcome or {}
            if attempt.reread and part is attempt.parts[0]:
                attempt.reread.store(self._run, attempt.row)
                attempt.tally = attempt.reread.tally
                outcome.update(warnings=attempt.reread.warnings, files=attempt.reread.files)
            warnings += outcome.get("warnings", ())
            if gpus := outcome.get("strayed_to"):
                warnings.append((RUN, _STRAYED.format(", ".join(map(str, gpus)), part.machine)))
        fill_in(row, attempt.tally, warnings)
        for text in row.warning_texts:
            self._run.warn(f"Trial {row.number}", text)

    def _without_value(self, attempt: Attempt) -> str | None:
        trial, tally = attempt.trial, attempt.tally
        reason = why_no_value(trial.job.spec, tally)
        if reason and not tally.chosen():
            trial.lacks_metric = True
            files = (attempt.parts[0].outcome or {}).get("files", ())
            job = trial.job
            self.advice.on_no_value(job.number, job.spec, trial.row.number, reason, tally, files)
        return reason

    def _explain(self, attempt: Attempt, verdict: Verdict) -> str:
        """The cause, with the last thing that the trial said about it."""
        reason = verdict.reason or ""
        if verdict.code is None or (attempt.parts[0].outcome or {}).get("stopped") == "timeout":
            return reason
        folder, number = self._run.folder, attempt.row.trial
        errors, output = (
            tail(folder.stream(number, s, verdict.rank), 20) for s in ("stderr", "stdout")
        )
        if errors and verdict.code > 0:
            reason += ": " + errors.rpartition("\n")[2].strip()[:300]
        hint = self.advice.kept_back(attempt.trial.job, f"{errors}\n{output}")
        return f"{reason} ({hint})" if hint else reason

    def _close(self, attempt: Attempt, outcome: str, *, is_last: bool) -> None:
        self.attempts.close(attempt, outcome)
        row = attempt.row
        lasted = (row.ended or 0) - (row.started or time.time())
        files = self.attempts.streams.written(attempt) if lasted > _WORTH_AN_FSYNC else []
        for part in attempt.parts:
            self.forgetting.add(part.machine, attempt.key, row.trial if is_last else None, files)
        if len(attempt.parts) > 1:  # its signal folder goes with the files
            self._run.spawn(self.forgetting.flush())

    def _again(self, trial: Trial, attempt: Attempt, reason: str | None) -> None:
        row = trial.row
        row.state, row.reason = "waiting", reason
        self._run.journal.save_trial(row)
        self._run.wake()
        if not self.paused:
            machine = attempt.parts[0].machine
            message = f"Trial {row.number} runs again: {reason}."
            event = Event(kind="retrying", trial=row.number, machine=machine, message=message)
            self._run.emit(event)

    def finish(self, trial: Trial, state: State, reason: str | None) -> None:
        run, row = self._run, trial.row
        self.unqueue(trial)
        if trial.attempt:
            self.attempts.note_stray(trial.attempt.parts[0].machine)
            self.attempts.close(trial.attempt, "lost")
        row.state, row.reason, row.ended = state, reason, row.ended or time.time()
        run.journal.save_trial(row)
        run.log.debug("result", trial=row.number, state=state)
        del self.unfinished[row.number]
        run.after_commit(lambda: self._announce(trial))
        self.on_result(trial)
        self.fleet.let_go(trial.job)

    def _announce(self, trial: Trial) -> None:
        run, row = self._run, trial.row
        if run.listeners:
            result = row.to_result(run.reader.intermediate(row))
            run.deliver(Event(kind="ended", trial=row.number, machine=row.machine, result=result))
        while trial.on_end:
            trial.on_end.pop(0)()
