"""The unfinished trials: queueing, starting and stopping them, and storing each one's result."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from ...errors import ConfigError
from ...model.results import Event, State
from ...record import Record
from ...record.rows import AttemptRow, TrialRow
from ...scheduler import Released, SendAhead, Start, Wanted
from ..events import Events
from ..groups import Call, Group
from ..machines.fleet import Fleet
from ..machines.host import Host
from ..reserves.book import Book
from ..turns import Turns
from .attempts import Attempts
from .backlog import Backlog
from .moving import Mover
from .states import Attempt, Phase, Question, Trial
from .tally import CHECKPOINT

MOST_LOSSES = 20  # a trial may itself be what brings its machines down


class Trials:
    """The unfinished trials. To the scheduler, one that waits is a demand with its own number."""

    def __init__(
        self,
        record: Record,
        turns: Turns,
        events: Events,
        fleet: Fleet,
        attempts: Attempts,
        book: Book,
        mover: Mover,
        on_result: Callable[[Trial], None],
    ) -> None:
        self.unfinished: dict[int, Trial] = {}
        self.backlog = Backlog()
        self.count = record.reader.count()
        self._highest = record.reader.next_number() - 1
        self._book = book
        self._mover = mover
        self._parked: dict[Trial, None] = {}  # in the reserve of a machine that is out of reach
        self._journal, self._reader = record.journal, record.reader
        self._turns = turns
        self._events = events
        self._fleet = fleet
        self._attempts = attempts
        self._on_result = on_result
        self._waiting_for_home: dict[Trial, float] = {}  # since when
        self._tied: set[Trial] = set()  # of those, the ones that were queued for it alone
        mover.on_loss = self.lose_home
        self.reuse_numbers()

    def save(self, trial: Trial) -> None:
        self._journal.save_trial(trial.row)
        self._turns.wake()

    def take_number(self) -> int:
        self.next_number += 1
        return self.next_number - 1

    def reuse_numbers(self) -> None:
        """Those of spares that were forgotten."""
        self.next_number = max(self._highest, *self._book.rows, -1) + 1

    def create(
        self, group: Group, parameters: Mapping[str, Any], number: int | None = None, **fields: Any
    ) -> Trial:
        number = self.take_number() if number is None else number
        return self.adopt(group, self._store(TrialRow(number, group.number, parameters, **fields)))

    def _store(self, row: TrialRow) -> TrialRow:
        self.count, self._highest = self.count + 1, max(self._highest, row.number)
        self._journal.save_trial(row)
        return row

    def submit(self, group: Group, parameters: Mapping[str, Any], call: Call) -> Trial:
        row = self._store(TrialRow(self.take_number(), group.number, parameters, call=call))
        self._turns.wake()
        return self.line_up(group, row)

    def line_up(self, group: Group, row: TrialRow) -> Trial:
        """Takes a submitted trial that has not begun, and queues it when its turn comes.

        Machines hear of a job at once, since they may have to start it by themselves.
        """
        trial = self.unfinished[row.number] = Trial(row, group)
        self._let_through([trial] if group.spec.job else self.backlog.add(trial))
        return trial

    def hold_nothing_back(self) -> None:
        self._let_through(self.backlog.give_way())

    def _let_through(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self._fleet.hold(trial.group)
            self.queue(trial, urgent=False)

    def adopt(self, group: Group, row: TrialRow) -> Trial:
        trial = self.unfinished[row.number] = Trial(row, group)
        self._fleet.hold(group)
        return trial

    def queue(self, trial: Trial, *, urgent: bool, avoid: frozenset[str] = frozenset()) -> None:
        """A retry prefers the machine that has its output folder."""
        if trial.row.stop and not trial.attempt:
            self._cancel(trial)
        elif not self._turns.paused:
            trial.queued = True
            near = trial.home or trial.row.machine
            prefer = None if near in avoid or trial.attempt else near
            only = trial.home if self._is_tied(trial) and not avoid else None
            (self._tied.add if self._is_tied(trial) else self._tied.discard)(trial)
            self._want(trial, count=1, urgent=urgent, prefer=prefer, avoid=avoid, only=only)

    def _is_tied(self, trial: Trial) -> bool:
        """Whether it can start only on its `home`. A folder can leave a machine that answers."""
        host = self._fleet.hosts.get(trial.home or "")
        can_leave = trial.group.spec.is_portable and (not host or host.is_up or host.machine.slurm)
        return trial in self._waiting_for_home and not can_leave

    def note_home(self, trial: Trial, ended: AttemptRow, *, waits: bool = True) -> None:
        """The next attempt needs any files that this one left: the trial's own, or its parent's."""
        place, is_portable = ended.places[0], trial.group.spec.is_portable
        # Format 1 did not say. An attempt that was interrupted may well have saved something.
        may_have_saved = ended.outcome == "interrupted" or (is_portable and ended.outcome == "lost")
        has_outputs = place.get("has_outputs", may_have_saved)
        is_tied = len(ended.places) == 1 and self._fleet.has_own_disk(place["machine"])
        trial.home = place["machine"] if has_outputs and (is_tied or is_portable) else None
        trial.is_fresh = ended.trial != trial.row.number
        if trial.home is None and not trial.is_fresh:
            self._look_to_parent(trial)
        elif trial.home in self._fleet.hosts and (waits or is_portable):
            self._waiting_for_home[trial] = time.monotonic()

    def _look_to_parent(self, trial: Trial) -> None:
        if (parent := trial.row.parent) is not None:
            if last := self._reader.last_attempt(parent):
                self.note_home(trial, last)
            if trial.home is None:
                self.do_without(trial, f"The folder of trial {parent} was deleted")

    def lose_home(self, trial: Trial, why: str) -> None:
        """The folder on its `home` cannot be had. Its parent's is the next best, and then none."""
        parent, home = trial.row.parent, trial.home or ""
        last = None if trial.is_fresh or parent is None else self._reader.last_attempt(parent)
        self._waiting_for_home.pop(trial, None)
        place = last.places[0] if last else None
        if (
            last
            and place
            and place.get("has_outputs")
            and self._mover.are_apart(place["machine"], home)
        ):
            self._events.notice(
                f"Trial {trial.row.number} goes back to its parent's folder. {why}."
            )
            self.note_home(trial, last)
        else:
            self.do_without(trial, why)

    def do_without(self, trial: Trial, why: str) -> None:
        row, text = trial.row, f"it starts without its checkpoint. {why}."
        self._events.warn(f"Trial {row.number}", text)
        trial.home, row.parent, row.warnings = None, None, [[CHECKPOINT, text]]
        self._journal.save_trial(row)

    def restore_home(self, trial: Trial) -> None:
        """For a trial whose next attempt an earlier dispatcher did not see begin."""
        if closed := [each for each in self._reader.attempts(trial.row.number) if each.outcome]:
            self.note_home(trial, max(closed, key=lambda each: each.number))
        else:
            self._look_to_parent(trial)
        if trial.home and trial in self._waiting_for_home and not self._turns.paused:
            self._fleet.expect(trial.home)

    def end_long_waits(self) -> None:
        """After `lost_after`, a trial no longer waits for the machine that has its files."""
        for trial, since in list(self._waiting_for_home.items()):
            is_tied, lost_after = self._is_tied(trial), self._fleet.lost_after
            if not trial.group.spec.is_portable:
                if time.monotonic() - since > lost_after:
                    del self._waiting_for_home[trial]
            elif is_tied and self._fleet.hosts[trial.home or ""].away >= lost_after:
                self.lose_home(trial, f"{trial.home} could not be reached")
            if trial.queued and (trial in self._tied) != self._is_tied(trial):
                self.queue(trial, urgent=True)

    def _is_out_of_reach(self, trial: Trial) -> bool:
        depot = self._book.holder(trial.row.number)
        return depot is not None and depot.may_be_alone

    def unpark(self) -> None:
        """Goes on with the trials whose machine has said that it did not begin them."""
        for trial in [each for each in self._parked if not self._is_out_of_reach(each)]:
            del self._parked[trial]
            if trial.row.stop:
                self._cancel(trial)
            else:
                self.queue(trial, urgent=False)

    def put_last(self, numbers: Iterable[int]) -> None:
        for trial in filter(None, map(self.unfinished.get, list(numbers))):
            if not (trial.attempt or trial.row.stop):
                self.unqueue(trial)
                self.queue(trial, urgent=False)

    def ages_on(self, host: Host) -> defaultdict[int, list[float]]:
        """By group, for how long each trial there has run."""
        ages, now = defaultdict[int, list[float]](list), time.time()
        for attempt in self._attempts.on(host):
            if attempt.row.ended is None and not attempt.row.places[0].get("ahead"):
                ages[attempt.trial.group.number].append(now - (attempt.row.started or now))
        return ages

    def unqueue(self, trial: Trial) -> None:
        self._parked.pop(trial, None)
        if trial.queued:
            trial.queued = False
            self._want(trial, count=0)

    def _want(self, trial: Trial, **fields: Any) -> None:
        group, number = trial.group.number, trial.row.number
        self._turns.tell(Wanted(demand=number, group=group, request=trial.request, **fields))

    def start(self, trial: Trial, order: Start | SendAhead) -> None:
        trial.queued = False
        self._let_through(self.backlog.remove(trial))
        if self._is_out_of_reach(trial):
            self._turns.tell(Released(order.booking))
            self._parked[trial] = None
            return
        if self._needs_more_room(trial):
            self._turns.tell(Released(order.booking))
            self.queue(trial, urgent=True)
            return
        machine = order.places[0].machine if isinstance(order, Start) else order.machine
        if self._abandon(trial, machine) and trial.row.losses >= MOST_LOSSES:
            self._turns.tell(Released(order.booking))
            self.finish(trial, "failed", f"it was lost with its machine {MOST_LOSSES} times")
            return
        try:
            work = trial.group.work(trial.call, trial.row.parameters)
        except ConfigError as error:
            self._turns.tell(Released(order.booking))
            self.finish(trial, "failed", str(error))
            return
        self._attempts.start(trial, order, work)

    def _needs_more_room(self, trial: Trial) -> bool:
        """A search draws a point only once it has a slot, so this is known no sooner."""
        if not (packer := trial.group.packer) or trial.room:
            return False
        request = packer.request_for(trial.row.parameters)
        trial.room = None if request == packer.request else request
        return trial.room is not None

    def repack(self, group: Group, *, has_changed: bool) -> None:
        """Its packer has learnt something, which may have changed the group's request."""
        for trial in self.unfinished.values():
            if trial.group is group and trial.queued and (has_changed or trial.room):
                is_urgent = bool(trial.room or trial.row.attempts or group.spec.search)
                if trial.room:
                    trial.room = None
                    self._needs_more_room(trial)
                self.queue(trial, urgent=is_urgent)

    def _abandon(self, trial: Trial, successor: str) -> bool:
        """Closes an attempt whose machine is lost. Its number is spent, as it may have begun."""
        if attempt := trial.attempt:
            trial.row.attempts = attempt.row.number
            trial.row.losses += attempt.has_begun
            self._attempts.note_stray(attempt.parts[0].machine)
            self._attempts.close(attempt, "lost")
            self.again(trial, attempt, f"{attempt.parts[0].machine} could not be reached")
            if trial.group.spec.is_portable and attempt.has_begun:
                trial.home, trial.is_fresh = attempt.parts[0].machine, False
                if self._mover.must_move(trial, successor):  # or else they share a disk
                    self.lose_home(trial, f"{trial.home} could not be reached")
        return attempt is not None

    def stop(
        self, trial: Trial, state: Literal["pruned", "cancelled"], reason: str | None = None
    ) -> None:
        """Ends a trial in that state, unless it ends by itself first."""
        if trial.has_ended or trial.row.stop:
            return
        trial.row.stop, trial.row.reason = state, reason
        self.save(trial)
        self.unqueue(trial)
        if (attempt := trial.attempt) is None:
            self._cancel(trial)
            return
        self._attempts.stop(attempt, state)
        if attempt.phase is Phase.OVERDUE:
            self._give_up(attempt, attempt.parts[0].machine)

    def _cancel(self, trial: Trial) -> None:
        """For one that was stopped, and has no attempt that we know of."""
        if self._is_out_of_reach(trial):  # it may have a result there
            self._parked[trial] = None
        else:
            reason = trial.row.reason or "it was cancelled before it started"
            self.finish(trial, trial.row.stop or "cancelled", reason)

    def answer(self, question: Question, data: bytes, parameters: Mapping[str, Any] | None) -> None:
        trial = self.unfinished.get(question.trial)
        if trial and parameters:
            trial.row.parameters = parameters
            self.save(trial)
        if trial and trial.attempt and trial.attempt.row.number == question.attempt:
            self._attempts.answer(trial.attempt, data)

    def machine_lost(self, host: Host) -> None:
        if host.link:  # it is back, and about to say what became of them
            return
        for attempt in self._attempts.on(host):
            if attempt.phase not in (Phase.SENT, Phase.RUNNING):
                continue
            if len(attempt.parts) > 1 or attempt.stopping or attempt.parts[0].outcome:
                self._give_up(attempt, host.name)
            else:  # it is given up only when a slot is found: the machine may be back sooner
                self._attempts.lose(attempt)
                self.queue(attempt.trial, urgent=True)

    def _give_up(self, attempt: Attempt, machine: str) -> None:
        why = f"{machine} could not be reached"
        if any(part.machine == machine and not part.outcome for part in attempt.parts):
            self._attempts.note_stray(machine)
        self._attempts.give_up(attempt, machine, why)

    def pause(self) -> None:
        self._turns.paused = True
        if self._fleet.hosts:
            self._attempts.keep_strays()
        for trial in self.unfinished.values():
            if trial.queued:
                self.unqueue(trial)

    # What became of attempts

    def began(self, attempt: Attempt) -> None:
        trial, place = attempt.trial, attempt.row.places[0]
        row = trial.row
        self._waiting_for_home.pop(trial, None)
        self._mover.on_begin(attempt)
        if trial.home not in (None, place["machine"]) and not trial.group.spec.is_portable:
            self._events.notice(
                f"Trial {row.number} moves from {trial.home} to {place['machine']}. Unless they "
                "share a disk, the files that it wrote under {{output_dir}} stay behind. With "
                "`resumable` they would follow it."
            )
        trial.home = None
        row.state, row.attempts, row.started = "running", attempt.row.number, attempt.row.started
        row.machine, row.gpus, row.gpu_model = place["machine"], place["gpus"], place["model"]
        row.value = row.metrics = row.ended = row.exit_code = row.peak_mib = None
        row.warnings = [each for each in row.warnings or () if each[0] == CHECKPOINT] or None
        row.reason = row.reason if row.stop else None
        self.save(trial)
        if self._events.listeners:
            self._events.emit(Event(kind="started", trial=row.number, machine=row.machine))

    def returned(self, attempt: Attempt) -> None:
        trial, refusal = attempt.trial, attempt.refusal
        if refusal.lacks_files:
            self._fleet.hosts[refusal.machine].start_afresh()
        if refusal.trouble:
            self._turns.spawn(self._fleet.hosts[refusal.machine].rest(refusal.trouble))
        if trial.row.stop:
            self._cancel(trial)
        elif refusal.error:
            self.finish(trial, "failed", refusal.error)
        else:
            self.queue(trial, urgent=True)

    def again(self, trial: Trial, attempt: Attempt, reason: str | None) -> None:
        """Notes that a further attempt follows this one."""
        row = trial.row
        row.state, row.reason = "waiting", reason
        self.save(trial)
        if not self._turns.paused:
            machine = attempt.parts[0].machine
            message = f"Trial {row.number} runs again: {reason}."
            event = Event(kind="retrying", trial=row.number, machine=machine, message=message)
            self._events.emit(event)

    def finish(self, trial: Trial, state: State, reason: str | None) -> None:
        row = trial.row
        self.unqueue(trial)
        if trial.attempt:
            self._attempts.note_stray(trial.attempt.parts[0].machine)
            self._attempts.close(trial.attempt, "lost")
        if (depot := self._book.holder(row.number)) and depot.link:
            self._book.withdraw(depot, [self._book.rows[row.number]])
        row.state, row.reason, row.ended = state, reason, row.ended or time.time()
        self.save(trial)
        self._turns.log.debug("result", trial=row.number, state=state)
        del self.unfinished[row.number]
        self._tied.discard(trial)
        self._waiting_for_home.pop(trial, None)
        self._turns.after_commit(lambda: self._announce(trial))
        self._on_result(trial)
        if not self.backlog.holds(trial):
            self._fleet.let_go(trial.group)
        self._let_through(self.backlog.remove(trial))

    def _announce(self, trial: Trial) -> None:
        row = trial.row
        if self._events.listeners or trial.on_end:
            result = row.to_result(self._reader.intermediate(row))
            event = Event(kind="ended", trial=row.number, machine=row.machine, result=result)
            self._events.deliver(event)
            if trial.on_end:
                trial.on_end(result)
