"""The engine: opens a run, carries out the scheduler's orders, and closes the run."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, assert_never

from ..config import dump_machines, read_changes, read_machines, with_defaults
from ..errors import ConfigError, Error, MachineError, RunError
from ..model.machine import Machine
from ..model.settings import TrialSettings
from ..record import Journal, Reader, RunFolder, inbox
from ..record.folder import new_run_id
from ..scheduler import Claim, Limited, Order, Recall, Refuse, SendAhead, Start, Watch
from ..transport import Prompt
from .jobs import Call, Job, JobSpec
from .run import Run
from .searching import Searching
from .status import Status
from .trial import Trial
from .trials import Trials

_POLL = 0.25  # of the inbox; every fourth round is the second's chores
_STOP_PATIENCE = 40.0  # TERM, KILL after 10 s, and the last of the logs


def create_run(path: str | os.PathLike[str] | None, meta: Mapping[str, Any]) -> RunFolder:
    """Makes an empty run, for an engine to open. It replaces one that never had a trial."""
    is_empty = False
    if path is not None and (old := RunFolder(Path(path).expanduser())).journal.is_file():
        with Reader(old) as reader:
            old_id = reader.meta("id")
            is_empty = not (reader.next_number() or reader.meta("slurm_jobs"))
        if is_empty:
            with old.locked():
                old.discard(old_id)
    run_id = new_run_id()
    folder = RunFolder.create(run_id, path, was_ours=is_empty)
    Journal.create(
        folder, {"id": run_id, "created": time.time(), "state": "running", **meta}
    ).close()
    return folder


class Engine:
    """The only writer of a run's folder, from construction until `aclose`."""

    def __init__(self, folder: RunFolder, prompt: Prompt | None = None) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(folder.locked())
            journal = stack.enter_context(contextlib.closing(Journal(folder)))
            run = self.run = Run(folder, journal, stack.enter_context(Reader(folder)))
            inbox.clear(folder)
            self.trials = Trials(run, prompt)
            self._resources = stack.pop_all()
        self.searches: dict[int, Searching] = {}
        self.jobs: dict[int, Job] = {}
        self.status = Status(run, self.trials, self.searches)
        self.closed = False
        self._prompt = prompt
        self._submitted: dict[Hashable, Job] = {}
        self._closing: asyncio.Task[None] | None = None
        self._owns_state = False
        run.on_turn = self._turn
        self.trials.on_result = self._on_result

    async def open(
        self, machines: Sequence[Machine], specs: Mapping[int, JobSpec] | None = None
    ) -> None:
        """Connects, and takes up the jobs `specs` with what the journal has of them."""
        run, specs = self.run, specs or {}
        await self.ask_for_secrets(*machines, *(spec.trial for spec in specs.values()))
        for number, spec in specs.items():
            self._add_job(number, spec)
        self.trials.fleet.set_machines(machines)
        self.limit(run.reader.meta("concurrency"))
        self._restore()
        # A visit that only ends leftovers does not change how the run turned out.
        self._owns_state = not run.paused or run.reader.meta("state") not in ("finished", "failed")
        if self._owns_state:
            run.journal.set_meta("state", "running")
            run.journal.set_meta("error", None)
        run.spawn(self._chores())

    async def ask_for_secrets(self, *users: Machine | TrialSettings) -> None:
        await self.run.secrets.require((user.env for user in users), self._prompt)

    def limit(self, concurrency: int | None) -> None:
        self.run.journal.set_meta("concurrency", concurrency)
        self.run.tell(Limited(None, concurrency))

    def _restore(self) -> None:
        reader, trials, fleet = self.run.reader, self.trials, self.trials.fleet
        for state in ("running", "waiting"):
            for row in reader.trials(state=state):
                trials.adopt(self.jobs[row.job], row)
        if trials.unfinished:  # machines are about to forget whatever the journal has closed
            self.run.journal.make_durable([])
        known = reader.meta("known_machines")
        for attempt in reader.attempts(open_only=True):
            for name in (place["machine"] for place in attempt.places):
                if name not in fleet.hosts:
                    fleet.drain(fleet.add(name, read_machines([known[name]])[0]))
                fleet.hosts[name].was_up = True
            trials.attempts.restore(trials.unfinished[attempt.trial], attempt)
        restored = sorted(trials.unfinished.values(), key=lambda trial: trial.row.number)
        for job in self.jobs.values():
            if job.spec.search:
                self._begin_search(job, [trial for trial in restored if trial.job is job])
        for trial in restored:
            if trial.job.spec.transient:
                trials.stop(trial, "cancelled", "the program that submitted it has ended")
            elif trial.attempt is None:
                trials.queue(trial, urgent=trial.job.spec.search is not None)

    # Work

    def submit(self, spec: JobSpec, call: Call, parameters: Mapping[str, Any]) -> Trial:
        self.check_open()
        if (job := self._submitted.get(key := spec.identity())) is None:
            job = self._submitted[key] = self._add_job(len(self.jobs) + 1, spec)
        trial = self.trials.create(job, parameters, call=call)
        self.trials.queue(trial, urgent=False)
        return trial

    def search(self, spec: JobSpec) -> Searching:
        self.check_open()
        return self._begin_search(self._add_job(len(self.jobs) + 1, spec), [])

    def check_open(self) -> None:
        if self.run.halted.is_set():
            raise self.end_error()

    def end_error(self) -> Error:
        """What to raise at those who still wait when the run is over."""
        if isinstance(fault := self.run.fault, Error):
            return fault
        cause = f"met a fault ({fault!r})" if fault else "was stopped"
        error = RunError(f"Run {self.run.id} {cause}. Carry on with `remotetrial resume`.")
        error.__cause__ = fault
        return error

    def _add_job(self, number: int, spec: JobSpec) -> Job:
        self.run.secrets.resolve(spec.trial.env)
        job = self.jobs[number] = Job(number, spec)
        self.run.journal.save_job(number, spec.to_json())
        return job

    def _begin_search(self, job: Job, restored: list[Trial]) -> Searching:
        search = Searching(self.run, self.trials, job)
        self.searches[job.number] = search
        self.trials.fleet.set_lost_after(search.settings.lost_after)
        search.begin(restored)
        return search

    def _on_result(self, trial: Trial) -> None:
        if search := self.searches.get(trial.job.number):
            search.ended(trial)

    async def until(self, condition: Callable[[], object]) -> None:
        """Waits for something that a turn makes true. Raises if the run ends first."""
        while not condition():
            if self.closed or self.run.fault:
                raise self.end_error()
            await self.run.changed.wait()

    # Turns

    def _turn(self) -> None:
        for order in self.run.scheduler.decide(time.time()):
            self._carry_out(order)
        self.trials.health.review()

    def _carry_out(self, order: Order) -> None:
        trials, hosts = self.trials, self.trials.fleet.hosts
        match order:
            case Start() | SendAhead():
                if order.demand < 0:
                    self.searches[-order.demand].serve(order)
                else:
                    trials.start(trials.unfinished[order.demand], order)
            case Recall(booking):
                trials.attempts.recall(booking)
                for search in self.searches.values():
                    search.recall(booking)
            case Claim(machine, gpus, since):
                hosts[machine].send({"op": "claim", "gpus": gpus, "since": since})
            case Watch(machine, waiting):
                hosts[machine].send({"op": "watch", "waiting": waiting})
            case Refuse():
                self._refuse(order)
            case _:
                assert_never(order)

    def _refuse(self, order: Refuse) -> None:
        trial = self.trials.unfinished.get(order.demand)
        if search := self.searches.get(trial.job.number if trial else -order.demand):
            search.fail((ConfigError if order.too_large else MachineError)(order.reason))
        elif trial:
            self.trials.finish(trial, "failed", order.reason)

    async def _chores(self) -> None:
        trials = self.trials
        while True:
            for host in list(trials.fleet.lost(1.0)):
                trials.machine_lost(host)
            trials.fleet.retire()
            for search in self.searches.values():
                if not search.done.is_set():
                    search.each_second()
            self.status.publish()
            for _ in range(4):
                await asyncio.sleep(_POLL)
                inbox.serve(self.run.folder, self._obey)

    def _obey(self, request: dict[str, Any]) -> None:
        """A request from another terminal."""
        if request["op"] == "stop":
            self.halt()
        elif request["op"] == "cancel":
            if (trial := self.trials.unfinished.get(request["trial"])) is None:
                state = self.run.reader.trial(request["trial"]).state
                raise ConfigError(f"Trial {request['trial']} has already ended: {state}.")
            self.trials.stop(trial, "cancelled")
        else:
            self._change(read_changes(request["changes"]))
        self.run.commit()

    def _change(self, changes: dict[str, Any]) -> None:
        machines = changes.pop("machines", None)
        live = [search for search in self.searches.values() if not search.done.is_set()]
        if not live and changes.keys() - {"concurrency"}:
            raise ConfigError("`trials` and `duration` belong to a search, and none is running.")
        if machines and self.run.reader.meta("simulated"):
            raise ConfigError("This run is a simulation, so its machines cannot change.")
        if machines and any(job.spec.lacks_code_on(machines) for job in self.jobs.values()):
            raise ConfigError(
                "This run has no copy of `code`, because each of its machines had a `cwd`. Give "
                "the new ones a `cwd` too, or stop the run and use `resume --set machines=...`."
            )
        if machines:
            defaults = self.run.reader.machine_defaults()
            self.trials.fleet.set_machines(with_defaults(machines, defaults))
            keys = {**defaults, "machines": dump_machines(machines)}
            self.run.journal.set_meta("machine_keys", keys)
        if changes and live:
            live[-1].change(**changes)
            if "trials" in changes:
                live[-1].tell_of_a_small_space()
        if "concurrency" in changes and (not live or self.run.reader.meta("concurrency")):
            self.limit(changes["concurrency"])

    # Closing

    def halt(self, *, detach: bool = False) -> None:
        """Asks whoever holds the engine to close it. With `detach`, trials are left running."""
        if detach:
            self.run.hurried.set()
        self.trials.pause()
        self.run.halted.set()
        self.run.wake_waiters()

    async def aclose(self, *, detach: bool = False) -> None:
        """Stops the running trials, ready for `resume`. With `detach` they carry on.

        A second call with `detach` cuts the first one short.
        """
        self.halt(detach=detach)
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        run, trials = self.run, self.trials
        try:
            for search in self.searches.values():
                search.review()
            if not run.fault:
                await self._stop_trials()
            for search in self.searches.values():
                await search.aclose()
            await trials.forgetting.flush()
        except Exception as error:
            run.crash(error)
        finally:
            with self._resources:
                await trials.fleet.aclose()
                if self._owns_state:
                    self._record_end()
                await asyncio.sleep(0)  # a last turn tells the listeners
                run.shut()
                self.closed = True
                self.run.wake_waiters()

    async def _stop_trials(self) -> None:
        trials, attempts = self.trials, self.trials.attempts
        trials.health.close()
        for trial in () if self.run.hurried.is_set() else tuple(trials.unfinished.values()):
            if trial.job.spec.search is None:
                trials.stop(trial, "cancelled", "its pool was closed")
            elif trial.attempt:
                attempts.stop(trial.attempt, "interrupted")

        def reachable() -> bool:
            return any(
                attempts.is_busy(h) and h.state in ("up", "connecting") for h in trials.fleet
            )

        with contextlib.suppress(TimeoutError, Error):
            async with asyncio.timeout(_STOP_PATIENCE):
                await self.until(lambda: self.run.hurried.is_set() or not reachable())
        if names := [host.name for host in trials.fleet if attempts.is_busy(host)]:
            self.run.notice(
                f"Trials may still be running on {', '.join(names)}. `remotetrial stop "
                f"{self.run.id}` ends them, and `remotetrial resume {self.run.id}` takes them back."
            )

    def _record_end(self) -> None:
        searches = self.searches.values()
        error = next((str(each.error) for each in list(searches)[-1:] if each.error), None)
        whole = not self.trials.unfinished and all(each.done.is_set() for each in searches)
        whole = whole and bool(self.jobs or not self.run.reader.meta("config"))
        failed = error or any(each.gave_up for each in searches)
        self.status.note_free_gpus()
        live = {**self.status.snapshot(), "waiting": []}
        for machine in live["machines"]:
            if machine["state"] != "failed" and not machine["reason"]:
                machine["state"] = "closed"
        meta = {
            "state": "failed" if failed else "finished" if whole else "stopped",
            "error": error,
            "live": live,
        }
        for key, value in meta.items():
            self.run.journal.set_meta(key, value)
        self.run.commit()
