"""`Engine`, the only way into a live run: commands go in, and events and a status come out."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal

from ..config.settings import TrialSettings
from ..errors import ConfigError
from ..model.machine import Machine
from ..model.results import Event, Result
from ..model.status import SearchStatus, Status
from ..record import Record, inbox
from ..record.inbox import InboxRequest
from ..record.rows import TrialRow
from ..scheduler import Limited
from ..search import read_lessons
from ..transport import Prompt
from .changes import apply_changes
from .closing import Closing
from .groups import Call, Group, GroupSpec, request_of
from .live_run import LiveRun
from .machines import survey
from .restoring import restore
from .trials.states import Question

_POLL = 0.25  # of the inbox; every fourth round is the second's chores
_FIRST_CONTACT = 15.0  # by then, a machine that has never answered is given up


class Engine:
    """A live run, as other packages see it. It closes `record` at its end.

    Trials and searches are named by number. Use it only on the loop that made it.
    """

    def __init__(self, record: Record, prompt: Prompt | None = None) -> None:
        self.id = record.id
        self._prompt = prompt
        self._submitted: dict[Hashable, Group] = {}  # by `GroupSpec.identity`
        self.on_submit: Callable[[str], None] | None = None  # takes a queue's new jobs
        run = self._run = LiveRun(record, prompt)
        self._closing = Closing(run)
        self.revalue, self.notice = run.revaluer.run, run.events.notice
        self.set_lost_after = run.fleet.set_lost_after
        self.spawn, self.until = run.turns.spawn, run.turns.until
        self.end_error = run.turns.end_error

    # Opening

    def listen(self, listener: Callable[[Event], None]) -> None:
        """It hears each event before the listeners that came earlier."""
        self._run.events.listeners.insert(0, listener)

    async def ask_for_secrets(self, *users: Machine | TrialSettings) -> None:
        await self._run.secrets.require((user.env for user in users), self._prompt)

    async def open(
        self, machines: Sequence[Machine], specs: Mapping[int, GroupSpec] | None = None
    ) -> None:
        """Connects, and takes up the groups `specs` with what the journal has of them."""
        meta, specs = self._run.record.meta, specs or {}
        await self.ask_for_secrets(*machines, *(spec.trial for spec in specs.values()))
        for number, spec in specs.items():
            self._run.add_group(number, spec)
        if meta.lineage:  # machines are about to store our mark, and to forget closed attempts
            self._run.record.journal.commit()
            self._run.record.journal.make_durable([])
        self._run.fleet.set_machines(machines)
        self._run.turns.tell(Limited(None, meta.concurrency))
        restore(self._run)
        # A visit that only ends leftovers does not change how the run turned out.
        had_ended = meta.state in ("finished", "failed")
        self._closing.owns_state = not (self._run.turns.paused and had_ended)
        if self._closing.owns_state:
            meta.state, meta.error = "running", None
        self.spawn(self._chores())

    # Commands

    def submit(
        self,
        spec: GroupSpec,
        call: Call,
        parameters: Mapping[str, Any],
        on_end: Callable[[Result], object],
        on_ask: Callable[[Question], object] | None = None,
    ) -> TrialRow:
        """Queues a trial. Its row is kept up to date, for the caller to read."""
        self.check_open()
        if (group := self._submitted.get(key := spec.identity())) is None:
            group = self._submitted[key] = self._run.add_group(len(self._run.groups) + 1, spec)
        trial = self._run.trials.submit(group, parameters, call)
        trial.on_end, trial.on_ask = on_end, on_ask
        return trial.row

    def answer(self, question: Question, data: bytes, parameters: Mapping[str, Any] | None) -> None:
        """Replies to a function, and records the `parameters` that it has chosen so far."""
        self._run.trials.answer(question, data, parameters)

    def stop_trial(
        self, number: int, state: Literal["pruned", "cancelled"], reason: str | None = None
    ) -> None:
        if trial := self._run.trials.unfinished.get(number):
            self._run.trials.stop(trial, state, reason)

    def is_untouched(self, number: int) -> bool:
        """Whether a trial waits, and has never been sent to a machine."""
        trial = self._run.trials.unfinished.get(number)
        return trial is not None and not (trial.attempt or trial.row.attempts)

    def search(self, spec: GroupSpec) -> int:
        """Starts a search, and gives the number of its group."""
        self.check_open()
        meta, number = self._run.record.meta, len(self._run.groups) + 1
        if spec.search and spec.search.warm_start and meta.lessons(number) is None:
            meta.set_lessons(number, read_lessons(spec.search))
        group = self._run.add_group(number, spec)
        self._run.begin_search(group, [])
        if spec.search and spec.search.name:
            self._run.record.meta.name = spec.search.name
        return group.number

    async def release(self, request: InboxRequest) -> None:
        target, seconds = request["target"], request["seconds"]
        host = self._run.releases.add(target, seconds, when_done=request["when_done"])
        await self._run.reserves.tell_release(host)

    def stop_search(self, group: int) -> None:
        self._run.searches[group].stop()

    def tell_of_a_small_space(self, group: int) -> None:
        if search := self._run.searches.get(group):
            search.tell_of_a_small_space()

    # Questions

    @property
    def is_halted(self) -> bool:
        return self._run.turns.halted.is_set()

    @property
    def is_closed(self) -> bool:
        return self._run.turns.closed

    def check_open(self) -> None:
        if self.is_halted:
            raise self.end_error()

    def status(self) -> Status:
        return self._run.board.status()

    def search_status(self, group: int | None = None) -> SearchStatus | None:
        """By default of the latest search."""
        search = self._run.searches.get(group or max(self._run.searches, default=0))
        return search.status() if search else None

    def publish(self) -> None:
        """Brings `Meta.live` up to date now. That happens each second anyway."""
        self._run.board.publish()
        self._run.turns.commit()

    def why(self, number: int) -> str:
        """Why a trial is not running. Empty if it is, or if it has ended."""
        trial = self._run.trials.unfinished.get(number)
        return self._run.board.why(trial) if trial else ""

    def why_search_waits(self, group: int) -> str:
        search = self._run.searches[group]
        is_waiting = search.is_asking and not self.is_closed
        return self._run.turns.scheduler.why(search.demand) if is_waiting else ""

    async def placed(self, number: int) -> None:
        """Waits until each machine in reach has a trial's files, and any reserve that it is for."""
        hosts = self._run.hosts.values()

        def is_known() -> bool:
            trial = self._run.trials.unfinished.get(number)
            if trial is None or trial.row.state == "running":
                return True
            is_late = (host.is_up and host.is_getting_ready for host in hosts)
            return not (any(is_late) or trial.attempt)

        def may_run() -> bool:
            return (
                number not in self._run.trials.unfinished
                or not hosts
                or any(h.is_up for h in hosts)
            )

        await self.until(may_run, _FIRST_CONTACT)
        await self.until(is_known)
        await self._run.reserves.settle()

    @property
    def is_recording(self) -> bool:
        """Whether facts about a machine are still on their way to the journal."""
        return self._run.provenance.is_busy

    def capacity(self, settings: TrialSettings) -> int:
        """How many such trials fit the machines that are known now, and those Slurm may give."""
        return self._run.fleet.capacity(request_of(settings))

    async def slots(self, settings: TrialSettings) -> int:
        """The `capacity`, once each machine has answered."""
        self.check_open()
        await survey.await_hosts(self._run.hosts, self._run.turns, probe=settings.gpus != 0)
        return self.capacity(settings)

    async def gpus(self) -> list[dict[str, Any]]:
        self.check_open()
        return await survey.list_gpus(self._run.hosts, self._run.turns)

    async def halted(self) -> None:
        await self._run.turns.halted.wait()

    async def search_ended(self, group: int) -> None:
        await self._run.searches[group].done.wait()

    async def finished(self) -> None:
        """Waits until all work is done or the run is asked to stop. Raises what made it fail."""
        searches, unfinished = self._run.searches.values(), self._run.trials.unfinished.values()

        def is_over() -> bool:
            return all(each.done.is_set() for each in searches) and all(
                trial.group.spec.search for trial in unfinished
            )

        await self.until(lambda: is_over() or self.is_halted)
        if self._run.turns.fault:
            raise self.end_error()
        for search in searches:
            if search.error:
                raise search.error

    async def _chores(self) -> None:
        while True:
            self._run.each_second()
            for _ in range(4):
                await asyncio.sleep(_POLL)
                await inbox.serve(self._run.record.folder, self._obey)

    async def _obey(self, request: InboxRequest) -> None:
        """A request from another terminal."""
        if request["op"] == "stop":
            self.halt()
        elif request["op"] == "submit" and self.on_submit:
            self.on_submit(request["job"])
        elif request["op"] == "release":
            await self.release(request)
        elif request["op"] == "set":
            apply_changes(self._run, request["changes"])
            await self._run.reserves.settle()  # its user may shut the laptop at once
        elif (number := request["trial"]) in self._run.trials.unfinished:
            self.stop_trial(number, "cancelled")
        else:
            state = self._run.record.reader.trial(number).state
            raise ConfigError(f"Trial {number} has already ended: {state}.")
        self._run.turns.commit()

    # Closing

    def pause(self) -> None:
        """From now on nothing starts."""
        self._closing.pause()

    def halt(self, *, detach: bool = False, exit_status: int | None = None) -> None:
        """Asks whoever holds the engine to close it. With `detach`, machines carry on."""
        self._closing.halt(detach=detach, exit_status=exit_status)

    async def aclose(self, *, detach: bool = False) -> None:
        """Stops the running trials, ready for `resume`. With `detach` they carry on.

        A second call with `detach` cuts the first one short.
        """
        await self._closing.aclose(detach=detach)
