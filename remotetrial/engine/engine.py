"""`Engine`, the only way into a live run: commands go in, and events and a status come out."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, assert_never

from ..code.objects import Objects
from ..config import read_changes
from ..config.settings import TrialSettings
from ..errors import ConfigError, Error, MachineError
from ..model.machine import Machine
from ..model.results import Event, Result
from ..model.status import SearchStatus, Status
from ..model.wording import going_on
from ..record import Record, inbox
from ..record.inbox import InboxRequest
from ..record.rows import ReserveRow, TrialRow
from ..runner.protocol import Begun
from ..scheduler import Claim, Limited, Order, Recall, Refuse, SendAhead, Start, Watch
from ..search import read_lessons
from ..transport import Connector, Prompt
from .advice import Advice
from .changes import apply_changes, machine_keys_now
from .events import Events
from .groups import Call, Group, GroupSpec, request_of
from .hook import Hook
from .machines import survey
from .machines.fleet import Fleet
from .machines.giving import Releases, Yielding
from .machines.health import Health
from .machines.host import Host
from .provenance import Provenance
from .provisioning import Provisioner
from .reserves.book import Book
from .reserves.reserves import Reserves
from .reserves.terms import Treaty
from .search import RunningSearch
from .secrets import Secrets
from .status import StatusBoard
from .trials.attempts import Attempts
from .trials.cleanup import Cleanup
from .trials.fetching import Fetcher
from .trials.moving import Mover
from .trials.pacing import Pacing
from .trials.queue import Trials
from .trials.revaluing import Revaluer
from .trials.settling import Settler
from .trials.states import Attempt, Question, Step, Trial
from .trials.streams import Streams
from .turns import Turns

_POLL = 0.25  # of the inbox; every fourth round is the second's chores
_FIRST_CONTACT = 15.0  # by then, a machine that has never answered is given up
_LAST_DOWNLOADS = 3.0
_STOP_PATIENCE = 30.0  # after `grace`: for KILL to work, and for the last of the logs


class Engine:
    """A live run. It builds its parts, passes news between them, and closes `record` at its end.

    Trials and searches are named by number. Use it only on the loop that made it.
    """

    def __init__(self, record: Record, prompt: Prompt | None = None) -> None:
        self.id = record.id
        self._record = record
        self._prompt = prompt
        self._groups: dict[int, Group] = {}
        self._submitted: dict[Hashable, Group] = {}  # by `GroupSpec.identity`
        self._searches: dict[int, RunningSearch] = {}
        self._closing: asyncio.Task[None] | None = None
        self._owns_state = self._is_stopping = False
        self._has_news = record.meta.state != "finished"  # its end is worth a call of `on_end`
        self._exit_status: int | None = None
        self.on_submit: Callable[[str], None] | None = None  # takes a queue's new jobs
        journal, meta = record.journal, record.meta
        hosts = self._hosts = dict[str, Host]()
        turns = self._turns = Turns(journal, self._turn)
        events = self._events = Events(turns)
        secrets = self._secrets = Secrets()
        connector = Connector(events.notice, prompt)
        provisioner = Provisioner(
            record.id, Objects(record.folder.objects), secrets, meta, events.notice
        )
        streams, fetch = Streams(record, turns, events), Fetcher(record, events, secrets).fetch
        live_groups = dict[int, Group]()
        book = self._book = Book(record, turns, hosts)
        treaty = Treaty(book, turns, hosts, live_groups)
        mover = self._mover = Mover(record, turns, events, hosts, connector)
        attempts = self._attempts = Attempts(
            journal, turns, hosts, streams, book, treaty, mover, self._claim, fetch, self._on_step
        )
        fleet = self._fleet = Fleet(
            hosts, live_groups, meta, turns, events, connector, provisioner, attempts
        )
        trials = self._trials = Trials(
            record, turns, events, fleet, attempts, book, mover, self._on_result
        )
        self._releases = Releases(meta, hosts, attempts)
        self._yielding = Yielding(hosts, attempts, events)
        health = self._health = Health(hosts, attempts.open, events)
        cleanup = self._cleanup = Cleanup(journal, turns, hosts, streams)
        advice = self._advice = Advice(record.folder, turns, events, hosts)
        self._settler = Settler(record, turns, events, trials, attempts, health, cleanup, advice)
        pacing = self._pacing = Pacing(hosts, turns.tell)
        self._reserves = Reserves(
            meta, book, treaty, turns, events, fleet, attempts, trials, pacing, self._searches
        )
        self._board = StatusBoard(
            meta, turns, events, fleet, trials, book, self._searches, attempts.open
        )
        self._provenance = Provenance(record, turns, hosts, self._hidden)
        self.revalue = Revaluer(record, events, secrets, connector, advice, book).run
        self.notice, self.spawn = events.notice, turns.spawn
        self.set_lost_after = fleet.set_lost_after
        self.until, self.end_error = turns.until, turns.end_error

    # Opening

    def listen(self, listener: Callable[[Event], None]) -> None:
        """It hears each event before the listeners that came earlier."""
        self._events.listeners.insert(0, listener)

    async def ask_for_secrets(self, *users: Machine | TrialSettings) -> None:
        await self._secrets.require((user.env for user in users), self._prompt)

    async def open(
        self, machines: Sequence[Machine], specs: Mapping[int, GroupSpec] | None = None
    ) -> None:
        """Connects, and takes up the groups `specs` with what the journal has of them."""
        meta, specs = self._record.meta, specs or {}
        await self.ask_for_secrets(*machines, *(spec.trial for spec in specs.values()))
        for number, spec in specs.items():
            self._add_group(number, spec)
        if meta.lineage:  # machines are about to store our mark, and to forget closed attempts
            self._record.journal.commit()
            self._record.journal.make_durable([])
        self._fleet.set_machines(machines)
        self._turns.tell(Limited(None, meta.concurrency))
        self._restore()
        # A visit that only ends leftovers does not change how the run turned out.
        self._owns_state = not self._turns.paused or meta.state not in ("finished", "failed")
        if self._owns_state:
            meta.state, meta.error = "running", None
        self.spawn(self._chores())

    def _restore(self) -> None:
        reader, trials = self._record.reader, self._trials
        for state in ("running", "waiting"):
            for row in reader.trials(state=state):
                trials.adopt(self._groups[row.group], row)
        for attempt in reader.attempts(open_only=True):
            if self._book.holder(attempt.trial):  # it was waiting to leave that reserve
                self._record.journal.drop_attempt(attempt)
                continue
            for place in attempt.places:
                self._fleet.expect(place["machine"])
            self._attempts.restore(trials.unfinished[attempt.trial], attempt)
        self._reserves.restore()
        restored = sorted(trials.unfinished.values(), key=lambda trial: trial.row.number)
        for group in self._groups.values():
            if group.spec.search:
                self._begin_search(group, [trial for trial in restored if trial.group is group])
        for trial in restored:
            if trial.group.spec.transient:
                trials.stop(trial, "cancelled", "the program that submitted it has ended")
                continue
            is_continuing = trial.row.attempts or trial.row.parent is not None
            if is_continuing and not (trial.attempt and trial.attempt.has_begun):
                trials.restore_home(trial)
            if trial.attempt is None:
                trials.queue(trial, urgent=trial.group.spec.search is not None)

    def _add_group(self, number: int, spec: GroupSpec) -> Group:
        self._secrets.resolve(spec.trial.env)
        group = self._groups[number] = Group(number, spec)
        self._record.journal.save_group(number, spec.to_json())
        self._provenance.on_group(spec)
        return group

    def _hidden(self) -> set[str]:
        logins = (text for each in self._fleet for text in _login_secrets(each.machine))
        return self._secrets.hidden.union(logins)

    def _begin_search(self, group: Group, restored: list[Trial]) -> None:
        parts = self._turns, self._events, self._trials, self._fleet, self._pacing, self._advice
        search = self._searches[group.number] = RunningSearch(
            group, self._record, *parts, self._book, self._mover
        )
        self._fleet.set_lost_after(search.settings.lost_after)
        search.begin(restored)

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
            group = self._submitted[key] = self._add_group(len(self._groups) + 1, spec)
        trial = self._trials.create(group, parameters, call=call)
        trial.on_end, trial.on_ask = on_end, on_ask
        self._trials.queue(trial, urgent=False)
        return trial.row

    def answer(self, question: Question, data: bytes, parameters: Mapping[str, Any] | None) -> None:
        """Replies to a function, and records the `parameters` that it has chosen so far."""
        self._trials.answer(question, data, parameters)

    def stop_trial(
        self, number: int, state: Literal["pruned", "cancelled"], reason: str | None = None
    ) -> None:
        if trial := self._trials.unfinished.get(number):
            self._trials.stop(trial, state, reason)

    def is_untouched(self, number: int) -> bool:
        """Whether a trial waits, and has never been sent to a machine."""
        trial = self._trials.unfinished.get(number)
        return trial is not None and not (trial.attempt or trial.row.attempts)

    def search(self, spec: GroupSpec) -> int:
        """Starts a search, and gives the number of its group."""
        self.check_open()
        meta, number = self._record.meta, len(self._groups) + 1
        if spec.search and spec.search.warm_start and meta.lessons(number) is None:
            meta.set_lessons(number, read_lessons(spec.search))
        group = self._add_group(number, spec)
        self._begin_search(group, [])
        if spec.search and spec.search.name:
            self._record.meta.name = spec.search.name
        return group.number

    async def release(self, request: InboxRequest) -> None:
        target, seconds = request["target"], request["seconds"]
        host = self._releases.add(target, seconds, when_done=request["when_done"])
        await self._reserves.tell_release(host)

    def stop_search(self, group: int) -> None:
        self._searches[group].stop()

    def tell_of_a_small_space(self, group: int) -> None:
        if search := self._searches.get(group):
            search.tell_of_a_small_space()

    # Questions

    @property
    def is_halted(self) -> bool:
        return self._turns.halted.is_set()

    @property
    def is_closed(self) -> bool:
        return self._turns.closed

    def check_open(self) -> None:
        if self.is_halted:
            raise self.end_error()

    def status(self) -> Status:
        return self._board.status()

    def search_status(self, group: int | None = None) -> SearchStatus | None:
        """By default of the latest search."""
        search = self._searches.get(group or max(self._searches, default=0))
        return search.status() if search else None

    def publish(self) -> None:
        """Brings `Meta.live` up to date now. That happens each second anyway."""
        self._board.publish()
        self._turns.commit()

    def why(self, number: int) -> str:
        """Why a trial is not running. Empty if it is, or if it has ended."""
        trial = self._trials.unfinished.get(number)
        return self._board.why(trial) if trial else ""

    def why_search_waits(self, group: int) -> str:
        search = self._searches[group]
        is_waiting = search.is_asking and not self.is_closed
        return self._turns.scheduler.why(search.demand) if is_waiting else ""

    async def placed(self, number: int) -> None:
        """Waits until each machine in reach has a trial's files, and any reserve that it is for."""
        hosts = self._hosts.values()

        def is_known() -> bool:
            trial = self._trials.unfinished.get(number)
            if trial is None or trial.row.state == "running":
                return True
            is_late = (host.is_up and host.is_getting_ready for host in hosts)
            return not (any(is_late) or trial.attempt)

        def may_run() -> bool:
            return number not in self._trials.unfinished or not hosts or any(h.is_up for h in hosts)

        await self.until(may_run, _FIRST_CONTACT)
        await self.until(is_known)
        await self._reserves.settle()

    @property
    def is_recording(self) -> bool:
        """Whether facts about a machine are still on their way to the journal."""
        return self._provenance.is_busy

    def capacity(self, settings: TrialSettings) -> int:
        """How many such trials fit the machines that are known now, and those Slurm may give."""
        return self._fleet.capacity(request_of(settings))

    async def slots(self, settings: TrialSettings) -> int:
        """The `capacity`, once each machine has answered."""
        self.check_open()
        await survey.await_hosts(self._hosts, self._turns, probe=settings.gpus != 0)
        return self.capacity(settings)

    async def gpus(self) -> list[dict[str, Any]]:
        self.check_open()
        return await survey.list_gpus(self._hosts, self._turns)

    async def halted(self) -> None:
        await self._turns.halted.wait()

    async def search_ended(self, group: int) -> None:
        await self._searches[group].done.wait()

    async def finished(self) -> None:
        """Waits until all work is done or the run is asked to stop. Raises what made it fail."""
        searches, unfinished = self._searches.values(), self._trials.unfinished.values()

        def is_over() -> bool:
            return all(each.done.is_set() for each in searches) and all(
                trial.group.spec.search for trial in unfinished
            )

        await self.until(lambda: is_over() or self.is_halted)
        if self._turns.fault:
            raise self.end_error()
        for search in searches:
            if search.error:
                raise search.error

    # News between the parts

    def _turn(self) -> None:
        self._reserves.each_turn()
        self._releases.review()
        for order in self._turns.scheduler.decide(time.time()):
            self._carry_out(order)
        self._health.review()
        self._settler.carry_out_rulings()

    def _carry_out(self, order: Order) -> None:
        match order:
            case Start() | SendAhead():
                if order.demand < 0:
                    self._searches[-order.demand].serve(order)
                else:
                    self._trials.start(self._trials.unfinished[order.demand], order)
            case Recall(booking):
                self._attempts.recall(booking)
                for search in self._searches.values():
                    search.recall(booking)
            case Claim(machine, gpus, since, needs):
                host = self._hosts[machine]
                host.send(
                    {"op": "claim", "gpus": gpus, "since": host.in_its_time(since), "needs": needs}
                )
            case Watch(machine, waiting):
                self._hosts[machine].send({"op": "watch", "waiting": waiting})
            case Refuse():
                trial = self._trials.unfinished.get(order.demand)
                if refused := self._searches.get(trial.group.number if trial else -order.demand):
                    refused.fail((ConfigError if order.too_large else MachineError)(order.reason))
                elif trial:
                    self._trials.finish(trial, "failed", order.reason)
            case _:
                assert_never(order)

    def _on_step(self, attempt: Attempt, step: Step) -> None:
        try:
            match step:
                case Step.BEGIN:
                    if attempt.by_itself:
                        self._reserves.homecoming.note_start(attempt)
                        if self._is_stopping:
                            attempt.stopping = attempt.stopping or "interrupted"
                    self._trials.began(attempt)
                    self._advice.on_begin(attempt)
                    self._provenance.on_begin(attempt)
                    self._board.usage.on_begin(attempt.parts[0].machine)
                case Step.RETURN:
                    self._trials.returned(attempt)
                case Step.FIND:
                    self._trials.unqueue(attempt.trial)
                case Step.END:
                    self._learn_size(attempt)
                    self._advice.on_end(attempt)
                    self._pacing.note(attempt)
                    self._reserves.homecoming.note_end(attempt)
                    self._settler.over(attempt)
        except Exception as error:  # our own fault, which a new link to the machine would not mend
            self._turns.crash(error)

    def _learn_size(self, attempt: Attempt) -> None:
        group = attempt.trial.group
        if packer := group.packer:
            packer.see(attempt, self._hosts.get(attempt.parts[0].machine))
            has_changed, group.request = group.request != packer.request, packer.request
            self._trials.repack(group, has_changed=has_changed)
            if has_changed:
                self._events.notice(packer.lesson(), ("packing", group.number, packer.count))
                if search := self._searches.get(group.number):
                    search.ask_again()

    def _claim(self, row: ReserveRow, begun: Begun) -> Trial | None:
        return self._reserves.homecoming.claim(row, begun)

    def _on_result(self, trial: Trial) -> None:
        self._has_news = True
        if search := self._searches.get(trial.group.number):
            search.ended(trial)

    async def _chores(self) -> None:
        while True:
            self._record.check()
            self._trials.end_long_waits()
            for host in list(self._fleet.lost(1.0)):
                self._trials.machine_lost(host)
                self._reserves.machine_lost(host)
            self._fleet.retire()
            self._yielding.each_second()
            for search in self._searches.values():
                if not search.done.is_set():
                    search.each_second()
            self._reserves.each_second()
            self._board.publish()
            for _ in range(4):
                await asyncio.sleep(_POLL)
                await inbox.serve(self._record.folder, self._obey)

    async def _obey(self, request: InboxRequest) -> None:
        """A request from another terminal."""
        if request["op"] == "stop":
            self.halt()
        elif request["op"] == "submit" and self.on_submit:
            self.on_submit(request["job"])
        elif request["op"] == "release":
            await self.release(request)
        elif request["op"] == "set":
            meta = self._record.meta
            changes = read_changes(request["changes"], machine_keys_now(meta))
            parts = self._turns, self._fleet, self._reserves, self._groups, self._searches
            apply_changes(changes, meta, *parts)
            await self._reserves.settle()  # its user may shut the laptop at once
        elif (number := request["trial"]) in self._trials.unfinished:
            self.stop_trial(number, "cancelled")
        else:
            state = self._record.reader.trial(number).state
            raise ConfigError(f"Trial {number} has already ended: {state}.")
        self._turns.commit()

    # Closing

    def pause(self) -> None:
        """From now on nothing starts."""
        self._secrets.needed = False
        self._trials.pause()

    def halt(self, *, detach: bool = False, exit_status: int | None = None) -> None:
        """Asks whoever holds the engine to close it. With `detach`, machines carry on."""
        self._exit_status = exit_status or self._exit_status
        if detach:
            self._turns.hurried.set()
        self.pause()
        if not (self._turns.hurried.is_set() or self._turns.fault or self.is_closed):
            self._is_stopping = True
            self._reserves.empty()
        self._turns.halted.set()
        self._turns.wake_waiters()

    async def aclose(self, *, detach: bool = False) -> None:
        """Stops the running trials, ready for `resume`. With `detach` they carry on.

        A second call with `detach` cuts the first one short.
        """
        self.halt(detach=detach)
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        try:
            for search in self._searches.values():
                search.review()
            if not self._turns.fault:
                await self._stop_trials()
            for search in self._searches.values():
                await search.aclose()
            await self._cleanup.flush()
            await self._provenance.finish()
            await self._mover.finish(0 if self._turns.hurried.is_set() else _STOP_PATIENCE)
        except Exception as error:
            self._turns.crash(error)
        finally:
            is_over = self._owns_state and self._has_news and not self._turns.hurried.is_set()
            hook = Hook(self._record) if is_over and self._record.meta.on_end else None
            with contextlib.closing(self._record), contextlib.closing(self._turns):
                await self._fleet.aclose()
                if self._owns_state:
                    self._record_end()
                await asyncio.sleep(0)  # a last turn tells the listeners
            if hook:
                await self._call(hook)

    async def _call(self, hook: Hook) -> None:
        def tell(text: str) -> None:
            self._events.deliver(Event(kind="notice", message=text))

        either = [asyncio.create_task(w) for w in (hook.run(tell), self._turns.hurried.wait())]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        for task in either:
            task.cancel()

    async def _stop_trials(self) -> None:
        hurried, is_busy = self._turns.hurried, self._attempts.is_busy
        self._health.close()
        self._settler.carry_out_rulings()
        for trial in () if hurried.is_set() else tuple(self._trials.unfinished.values()):
            if trial.group.spec.search is None:
                self._trials.stop(trial, "cancelled", "its pool was closed")
            elif trial.attempt:
                self._attempts.stop(trial.attempt, "interrupted")

        def is_over(*, with_fetching: bool) -> bool:
            busy = (each for each in self._fleet if is_busy(each, with_fetching=with_fetching))
            return hurried.is_set() or not any(each.may_answer_soon for each in busy)

        for each in self._fleet:
            each.try_once_more()
        grace = max((group.spec.trial.grace for group in self._groups.values()), default=0)
        with contextlib.suppress(Error):
            await self.until(lambda: is_over(with_fetching=False), grace + _STOP_PATIENCE)
            # A pool's trials cannot be resumed, so their artifacts come now or never.
            patience = _LAST_DOWNLOADS if self._record.meta.config else _STOP_PATIENCE
            await self.until(lambda: is_over(with_fetching=True), patience)
        self._reserves.homecoming.tell(is_last=True)
        if any(
            p.is_fetching and not p.complete for each in self._attempts.open for p in each.parts
        ):
            self.notice(f"Some artifacts are not here yet. `remotetrial resume {self.id}` goes on.")
        if names := [host.name for host in self._fleet if is_busy(host, with_fetching=False)]:
            self.notice(
                f"Trials may still be running on {', '.join(names)}."
                f"{going_on(self._reserves.ends())} `remotetrial stop {self.id}` ends them, and "
                f"`remotetrial resume {self.id}` takes them back."
            )
        self._reserves.forget_departed()

    def _record_end(self) -> None:
        meta, searches = self._record.meta, list(self._searches.values())
        whole = not self._trials.unfinished and all(each.done.is_set() for each in searches)
        whole = whole and bool(self._groups or not meta.config)
        meta.error = next((str(each.error) for each in searches[-1:] if each.error), None)
        is_refused = any(isinstance(each.error, ConfigError) for each in searches[-1:])
        meta.exit_status = self._exit_status or (2 if is_refused else None)
        failed = meta.error or any(each.gave_up for each in searches)
        meta.state = "failed" if failed else "finished" if whole else "stopped"
        if not self._turns.hurried.is_set():
            self._releases.end()
        self._board.publish(is_last=True)
        self._turns.commit()


def _login_secrets(machine: Machine) -> list[str]:
    return [text for text in (machine.password, machine.passphrase) if text]
