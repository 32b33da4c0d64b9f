"""A live search: it draws a point when there is a slot for one, and knows when to stop."""

from __future__ import annotations

import asyncio
import collections
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from ..config.settings import SearchSettings
from ..errors import ConfigError, Error
from ..model.status import SearchStatus
from ..record import Record
from ..record.meta import SearchState
from ..record.rows import ReportRow, ReserveRow, TrialRow
from ..runner.protocol import PruneRule
from ..scheduler import Limited, Released, SendAhead, Start, Wanted
from ..search import NoPoint, Past, Point, WarmStart, explorer_for
from .advice import Advice
from .checkpoints import Checkpoints
from .events import Events
from .failure_watch import FailureWatch
from .groups import Group
from .machines.fleet import Fleet
from .reserves.book import Book
from .reserves.spares import Spares
from .scoreboard import Scoreboard
from .stopwatch import Stopwatch
from .trials.moving import Mover
from .trials.pacing import Pacing
from .trials.queue import Trials
from .trials.states import Phase, Trial
from .turns import Turns

_STOPPED = "its search was stopped"
_ENDLESS = 10**12
_LAST_SECONDS = 5.0  # of `duration`, in which nothing is sent ahead


class RunningSearch:
    """One running search: it draws points, and reports their results to its sampler.

    To the scheduler it is one demand. That has the group's number negated, as no trial's has.
    """

    def __init__(
        self,
        group: Group,
        record: Record,
        turns: Turns,
        events: Events,
        trials: Trials,
        fleet: Fleet,
        pacing: Pacing,
        advice: Advice,
        book: Book,
        mover: Mover,
    ) -> None:
        assert group.spec.search is not None
        self.group = group
        self.settings: SearchSettings = group.spec.search
        self.demand = -group.number
        self.drawn = 0
        self.counts: collections.Counter[str] = collections.Counter()  # of ended trials
        self._scores = Scoreboard(self.settings.criteria)
        self.error: Error | None = None
        self.gave_up: str | None = None  # why it stopped early, and what to do
        self.done = asyncio.Event()
        self._record = record
        self._turns = turns
        self._events = events
        self._trials = trials
        self._fleet = fleet
        self._pacing = pacing
        self._advice = advice
        lessons = record.meta.lessons(group.number) if self.settings.warm_start else None
        self._warm = None if lessons is None else WarmStart(lessons, self.settings)
        self._explorer = explorer_for(
            self.settings,
            compat=group.spec.compat,
            label=f"{record.id}-{group.number}",
            notify=events.notice,
            warm=self._warm,
            growths=record.meta.growths(group.number),
        )
        self._book = book
        self.spares = Spares(group.number, book, trials, self._explorer)
        is_lineal = group.spec.is_portable and self._explorer.possible_parents() is not None
        self._checkpoints = Checkpoints(record, mover) if is_lineal else None
        self._guessing: asyncio.Task[None] | None = None
        self._highest = -1  # of its trials' numbers
        self._open: dict[int, Trial] = {}
        self._orders: collections.deque[Start | SendAhead] = collections.deque()  # await points
        self._drawing: asyncio.Task[None] | None = None
        self._news: collections.deque[tuple[Trial, ReportRow | None]] = collections.deque()
        self._telling: asyncio.Task[None] | None = None
        self._pause: NoPoint | None = None
        self._unused: Point | None = None
        self._watch = FailureWatch(group, record.id, self.counts, advice.missing_metric)
        self._wanted = 0
        stored = record.meta.search(group.number)
        self._stopped = stored["stopped"]
        self._stopwatch = Stopwatch(stored["elapsed"])
        self._count_absence(time.time() - stored.get("at", time.time()))
        self._deadline: asyncio.TimerHandle | None = None
        self._checking: asyncio.Task[None] | None = None
        self._finishing = False

    def begin(self, restored: list[Trial]) -> None:
        """`restored` are its unfinished trials from the journal."""
        self._explorer.restore(self._past(), self.spares.points())
        if self._warm and not self.drawn:
            self._events.notice(self._warm.describe())
        for trial in restored:
            self._follow(trial)
        self._fleet.hold(self.group)
        if self.settings.sampler.seed is not None and self.settings.learns:
            self._pacing.end(self.group)  # or the points would depend on the timing
        self._checking = self._turns.spawn(self._check())
        self.change()

    def _past(self) -> Iterator[Past]:
        reader, keys = self._record.reader, dict[int | None, int]()  # by number, of parents
        for row in reader.trials(self.group.number):
            assert row.point is not None
            self.drawn, self._highest = self.drawn + 1, row.number
            self._scores.add(row)
            if self._checkpoints:
                keys[row.number] = self._key(row)
            if row.state not in ("waiting", "running"):
                self._count(row)
                if self._checkpoints:
                    self._checkpoints.add(self._key(row), reader.last_attempt(row.number))
            reports = reader.intermediate(row) if self._hears_reports else ()
            steps = tuple((each.step, each.value) for each in reports if each.value is not None)
            point = Point(row.point, row.parameters, row.memo, keys.get(row.parent))
            yield Past(point, row.state, row.value, steps, self._others(row))

    def _key(self, row: TrialRow) -> int:
        assert row.point is not None
        return self._explorer.key(row.point, row.parameters)

    def _others(self, row: TrialRow) -> tuple[float, ...] | None:
        return self._scores.criteria.others(row.metrics)

    async def _check(self) -> None:
        try:
            await self._explorer.check()
        except ConfigError as error:
            self.fail(error)

    @property
    def _hears_reports(self) -> bool:
        return bool(self.settings.pruner or self.settings.storage)

    @property
    def elapsed(self) -> float:
        return self._stopwatch.elapsed

    @property
    def total(self) -> int | None:
        """How many trials there will be, if that is known."""
        if self._is_closed():
            return self.drawn
        limits = [n for n in (self.settings.trials, self._explorer.size) if n is not None]
        return max(self.drawn, self._scores.trials_for(min(limits))) if limits else None

    @property
    def has_points_left(self) -> bool:
        return self.total != self.drawn

    @property
    def is_asking(self) -> bool:
        return self._wanted > 0

    def status(self) -> SearchStatus:
        return SearchStatus(
            name=self.settings.name,
            counts=self.counts.copy(),
            total=self.total,
            elapsed=self.elapsed,
            duration=self.settings.duration,
            best=self._scores.status(),
            is_done=self.done.is_set(),
            gave_up=self.gave_up is not None,
            error=self.error,
        )

    def _is_closed(self) -> bool:
        duration = self.settings.duration
        out_of_time = duration is not None and self.elapsed >= duration
        is_over = out_of_time or self._pause is NoPoint.EXHAUSTED
        # A point that was begun gets all its repeats, or the first to have them would be the best.
        is_over |= self._scores.is_on_target and self.drawn >= self._scores.trials_for(0)
        return bool(self._stopped or self.error or is_over)

    @property
    def undrawn(self) -> int:
        """How many more trials it may start."""
        if self._pause or self.gave_up or self._turns.paused or self._finishing:
            return 0
        return _ENDLESS if (total := self.total) is None else total - self.drawn

    def _left(self) -> int:
        """Of those, how many we may start now."""
        return max(0, self.undrawn - self.spares.held())

    def _count_absence(self, seconds: float) -> None:
        """The time in which machines went on alone counts toward `duration`."""
        if self.spares.awaited():
            self._stopwatch.add(
                min(seconds, self._book.seconds or self._book.seconds_at_first or 0)
            )

    def change(self, **changes: Any) -> None:
        """Applies new values of `concurrency`, `trials`, `duration` or `target`."""
        if changes:
            self.settings = attrs.evolve(self.settings, **changes)
            self.group.spec = attrs.evolve(self.group.spec, search=self.settings)
            self._record.journal.save_group(self.group.number, self.group.spec.to_json())
        self._scores.criteria = self.settings.criteria
        if self.settings.target is not None:
            self._pacing.end(self.group)  # a trial that was sent ahead would start all the same
        self._turns.tell(Limited(self.group.number, self.settings.concurrency))
        self._set_deadline()

    def _set_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        if self.settings.duration is not None:
            left = max(0, self.settings.duration - self.elapsed) + 0.001
            self._deadline = asyncio.get_running_loop().call_later(left, self.review)
            self.group.ends_at = time.time() + left
            self._save()
        self.review()

    def tell_of_a_small_space(self) -> None:
        """For one who has just raised `trials`, and expects more."""
        size, trials = self._explorer.size, self.settings.trials
        if size is not None and trials is not None and size < trials:
            self._events.notice(f"The search runs out of points at {size}, before `trials` is met.")

    def review(self) -> None:
        """Brings the demand up to date, and ends the search when nothing is left."""
        if self._finishing:
            return
        left = self._release_surplus()
        if (wanted := left - len(self._orders)) != self._wanted:
            self._wanted = wanted
            group = self.group
            demand = Wanted(
                demand=self.demand, group=group.number, request=group.request, count=wanted
            )
            self._turns.tell(demand)
        if left or self._news or self._turns.paused or self.spares.awaited():
            return
        if not self._open or (self.error and not any(map(_is_at_work, self._open.values()))):
            self._finishing = True
            self._turns.spawn(self._finish())

    def ask_again(self) -> None:
        """Its group's request has changed."""
        self._wanted = -1
        self.review()

    def _release_surplus(self) -> int:
        """Gives back the slots that no point is left for. Says how many points are."""
        left = self._left()
        while len(self._orders) > left:
            self._turns.tell(Released(self._orders.pop().booking))
        return left

    def each_second(self) -> None:
        duration = self.settings.duration
        if slept := self._stopwatch.slept():
            self._count_absence(slept)
            self._set_deadline()
        if duration is not None:
            self._save()
            if duration - self.elapsed < _LAST_SECONDS:
                self._pacing.end(self.group)
        self.review()

    def _save(self) -> None:
        state = SearchState(elapsed=self.elapsed, stopped=self._stopped, at=time.time())
        self._record.meta.set_search(self.group.number, state)

    # Points

    def serve(self, order: Start | SendAhead) -> None:
        self._wanted -= 1
        self._orders.append(order)
        if unused := self._unused:
            self._unused = None
            self._use(unused)
        elif self._drawing is None:
            try:
                point = None if self._telling or not self._left() else self._draw_now()
            except ConfigError as error:
                self.fail(error)
                return
            if point is None:
                self._drawing = self._turns.spawn(self._draw())
            else:
                self._use(point)

    def _draw_now(self) -> Point | NoPoint | None:
        spare = self.spares.next(self.undrawn)
        if spare and spare.point is not None and spare.parameters is not None:
            return self._explorer.adopt(spare.parameters, spare.point)
        return self._explorer.draw_now()

    def recall(self, booking: int) -> None:
        for order in [order for order in self._orders if order.booking == booking]:
            self._orders.remove(order)
            self._turns.tell(Released(booking))
            self.review()

    async def _draw(self) -> None:
        try:
            self.review()
            while self._orders:
                if self._telling:
                    await asyncio.wait([self._telling])
                if self._release_surplus():
                    self._use(self._draw_now() or await self._explorer.draw())
                self.review()
        except ConfigError as error:
            self.fail(error)
        finally:
            self._drawing = None

    def _use(self, point: Point | NoPoint) -> None:
        if isinstance(point, NoPoint):
            self._pause = None if self.spares.points() else point
            self.review()
            return
        if not self._release_surplus():
            self._unused = point  # the limit fell while this was drawn, and may rise again
            return
        spare, trials = self.spares.next(self.undrawn), self._trials
        trial = self._create(point, spare if spare and _is_for(spare, point) else None)
        order = self._orders.popleft() if self._orders else None
        if self._checkpoints and (last := self._checkpoints.of(point.parent)):
            trial.row.parent = last.trial
            trials.note_home(trial, last)  # so that it queues for that machine first
        else:
            if self._checkpoints and point.parent is not None:
                why = "Its parent saved nothing under {{output_dir}}, or that folder was deleted"
                trials.do_without(trial, why)
            if order and self._can_start(order):
                trials.start(trial, order)
                return
        if order:
            self._turns.tell(Released(order.booking))
        trials.queue(trial, urgent=True)

    def _create(self, point: Point, spare: ReserveRow | None) -> Trial:
        number = spare.number if spare else None
        if spare:
            self._book.use(spare)
        trial = self._trials.create(
            self.group, point.parameters, number, point=point.index, memo=point.memo
        )
        self.drawn, self._highest = self.drawn + 1, max(self._highest, trial.row.number)
        self._scores.add(trial.row)
        self._follow(trial)
        return trial

    def _can_start(self, order: Start | SendAhead) -> bool:
        """The machine may have gone while the point was drawn."""
        names = [p.machine for p in order.places] if isinstance(order, Start) else [order.machine]
        hosts = map(self._fleet.hosts.get, names)
        return all(each and each.is_up and each.ready.get(self.group.number) for each in hosts)

    def _follow(self, trial: Trial) -> None:
        self._open[trial.row.number] = trial
        if self._hears_reports:
            trial.on_report = self._tell

    # Reserves

    def adopt(self, spare: ReserveRow, guess: Mapping[str, Any] | None) -> Trial:
        """A machine has begun that spare. If it was a guess, the machine says which."""
        parameters = spare.parameters if guess is None else guess
        assert parameters is not None
        trial = self._create(self._explorer.adopt(parameters, spare.point), spare)
        if self._stopped:
            trial.row.stop, trial.row.reason = "cancelled", _STOPPED
        return trial

    def correct(self, trial: Trial, guess: Mapping[str, Any]) -> None:
        """Its machine began the guess for this number before it heard of the point that we drew."""
        assert trial.row.point is not None
        self._explorer.finish(trial.row.point, "cancelled", None)
        trial.row.point, trial.row.parameters = self._explorer.adopt(guess, None).index, guess
        self._trials.save(trial)

    def keep_guessing(self, restock: Callable[[list[ReserveRow]], None]) -> None:
        if any(self._explorer.knowledge) and not (self._guessing or self._finishing):
            self._guessing = self._turns.spawn(self.spares.keep_guessing(restock))

    async def prune_rule(self) -> PruneRule | None:
        rule = await self._explorer.prune_rule()
        return rule and {**rule, "group": self.group.number}

    # Results

    def ended(self, trial: Trial) -> None:
        del self._open[trial.row.number]
        self._count(trial.row)
        had_given_up, self.gave_up = self.gave_up, None  # this trial may show that it can work
        if (why := self._watch.judge(trial, had_given_up)) and (had_given_up or self.undrawn):
            self.gave_up = why
        if self._checkpoints:
            self._checkpoints.add(self._key(trial.row), trial.last)
        if self._telling:
            self._tell(trial, None)
        else:
            self._learn(trial.row)
            self.review()

    def _learn(self, row: TrialRow) -> None:
        self._explorer.finish(self._key(row), row.state, row.value, self._others(row))
        # While no trial has a value, `metric` may be a typo, and any folder may be the best.
        if self._checkpoints and self._scores.contenders():
            self._tidy(self._checkpoints)
        if self._pause is NoPoint.NOT_YET:
            self._pause = None

    def _tidy(self, checkpoints: Checkpoints) -> None:
        points = self._explorer.possible_parents() or set()
        if self._unused and self._unused.parent is not None:
            points.add(self._unused.parent)
        parents = (trial.row.parent for trial in self._open.values())
        unheard = (trial.row.number for trial, _ in self._news)  # the sampler may yet want them
        checkpoints.keep_only(points, [*self._scores.contenders(), *parents, *unheard])

    def _tell(self, trial: Trial, report: ReportRow | None) -> None:
        """The explorer hears reports and ends in the order in which they came."""
        self._news.append((trial, report))
        self._telling = self._telling or self._turns.spawn(self._tell_all())

    async def _tell_all(self) -> None:
        while self._news:
            trial, report = self._news.popleft()
            if report is None:
                self._learn(trial.row)
            elif report.value is not None and trial.row.point is not None:
                try:
                    key, attempt = self._key(trial.row), trial.attempt
                    is_weak = await self._explorer.should_prune(key, report.step, report.value)
                    if is_weak and not (attempt and attempt.heard_late > 1):  # or it is history
                        self._trials.stop(trial, "pruned", f"pruned at step {report.step}")
                except ConfigError as error:
                    self.fail(error)
        self._telling = None
        self.review()

    def _count(self, row: TrialRow) -> None:
        self.counts[row.state] += 1
        self._watch.has_value |= row.value is not None and self._others(row) is not None
        self._scores.end(row)

    # Ending

    def stop(self) -> None:
        self._stopped = True
        self._save()
        for trial in tuple(self._open.values()):
            self._trials.stop(trial, "cancelled", _STOPPED)
        self.review()

    def fail(self, error: Error) -> None:
        """Trials that run may finish. Those that wait stay in the journal, for `resume`."""
        self.error = self.error or error
        if isinstance(error, ConfigError) and not (self.drawn or self._record.meta.config):
            self._stopped = True  # its caller will make a corrected one, so `resume` skips this
        for trial in self._open.values():
            self._trials.unqueue(trial)
        self.review()

    async def _finish(self) -> None:
        if self._checking and (self.settings.sampler.options or self.settings.pruner):
            await self._checking  # a wrong option is an error, however quick the trials were
        if self.gave_up:
            self._events.notice(f"Stopped early, because {self.gave_up}")
        self._advice.on_search_end(self.group)
        self._fleet.let_go(self.group)
        await self.aclose()
        self._turns.after_commit(self.done.set)

    async def aclose(self) -> None:
        self._finishing = True
        if self._deadline:
            self._deadline.cancel()
        for task in filter(None, [self._drawing, self._guessing]):
            task.cancel()
        self.spares.tidy(self._highest)
        self._save()
        await self._explorer.aclose()


def _is_for(spare: ReserveRow, point: Point) -> bool:
    """A guess's number serves any point."""
    if spare.point is None:
        return True
    return spare.point == point.index and spare.parameters == point.parameters


def _is_at_work(trial: Trial) -> bool:
    return trial.attempt is not None and trial.attempt.phase is not Phase.OVERDUE
