"""A search as its caller holds it: live, or read from a run's folder."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..engine import GroupSpec
from ..errors import MissingExtra
from ..model.results import PointResult, Result
from ..model.status import SearchStatus
from ..record import Reader, RunFolder, inbox
from ..record.ranking import Ranking
from . import markup, outcomes
from .display import in_notebook, live, live_line, say
from .session import Session
from .threads import STOP_PATIENCE, WaitTimeout

if TYPE_CHECKING:
    import pandas

_MOST_SHOWN = 8
_POLL = 0.5
_OUTCOME = ("value", "state")
_LAST = ("machine", "gpus", "started", "ended", "exit_code", "attempts", "reason", "warnings")


class LiveSearch:
    """Follows a search in the engine, for the API's own classes. Make it on the loop."""

    def __init__(self, session: Session, group: int) -> None:
        self.group = group
        self.over = session.when(lambda engine: engine.search_ended(group))
        self._session = session

    def stop(self) -> None:
        self._session.order(lambda engine: None if self.over else engine.stop_search(self.group))

    def why(self) -> str:
        return self._session.call(lambda: self._session.engine.why_search_waits(self.group))

    def status(self) -> SearchStatus:
        status = self._session.call(lambda: self._session.engine.search_status(self.group))
        assert status is not None
        return status

    def check(self) -> None:
        """Once it is `over`, raises what kept it from its end."""
        status = self.status()
        if status.error or not status.is_done:
            raise status.error or self._session.engine.end_error()


class BaseSearch:
    """What `Search` and `AsyncSearch` share. With no `group` it stands for a run's every trial."""

    def __init__(
        self, folder: RunFolder, group: int | None, live_search: LiveSearch | None
    ) -> None:
        self._folder = folder
        self._group = group
        self._live = live_search
        self._has_told = False

    @classmethod
    def _start(cls, session: Session, spec: GroupSpec) -> Self:
        started = session.call(lambda: LiveSearch(session, session.engine.search(spec)))
        return cls(session.folder, started.group, started)

    @property
    def dir(self) -> Path:
        """The run's folder, which `resume` and `load` take."""
        return self._folder.path

    @property
    def trials(self) -> list[Result]:
        """Each trial so far, in every state, by number."""
        with Reader(self._folder) as reader:
            return [outcomes.with_any_value(self._folder, it) for it in reader.results(self._group)]

    @property
    def best(self) -> Result | None:
        """The best succeeded trial so far. None without one, or without a `goal`.

        Under `repeat` it is the median trial of the best point, whose mean is in `points`.
        """
        with Reader(self._folder) as reader:
            best = reader.best(self._group)
        return best and outcomes.with_any_value(self._folder, best)

    @property
    def points(self) -> list[PointResult]:
        """The rows of `remotetrial results`: each point that has a value, best first."""
        return [each.result for each in Ranking([self._folder], self._group).entries]

    def to_dataframe(self) -> pandas.DataFrame:
        """One row for each trial, with a column for each parameter and metric. Needs pandas."""
        with Reader(self._folder) as reader:
            return to_dataframe(row.to_result(()) for row in reader.trials(self._group))

    def done(self) -> bool:
        """Whether `wait` has no need to wait."""
        return bool(self._live.over) if self._live else not self._folder.is_live()

    def why(self) -> str:
        """Why its next trial does not start. Empty if none is waiting."""
        if self._live:
            return self._live.why()
        with Reader(self._folder) as reader:
            waiting = reader.meta.live["waiting"] if not self.done() else None
        return waiting[-1]["reason"] if waiting else ""

    def _showing(self) -> contextlib.AbstractContextManager[Callable[[], None] | None]:
        return live(self._repr_html_, keep=True) if in_notebook() else live_line(self._progress)

    def _progress(self) -> str:
        with Reader(self._folder) as reader:
            counts = reader.counts(self._group)
            best = reader.best_status(self._group)
        total = self._live and self._live.status().total
        text = markup.counted(counts) + (f" of {total}" if total else "")
        return text + (f"; best {markup.spell(best.value)} (trial {best.number})" if best else "")

    def _outcome(self) -> Self:
        if not self.done():
            with Reader(self._folder) as reader:
                counts = markup.counted(reader.counts(self._group))
            raise WaitTimeout(f"The search goes on, with {counts}. {self.why()}".strip())
        if self._live:
            self._live.check()
            self._tell_of_failures()
        return self

    def _tell_of_failures(self) -> None:
        """They raise nothing, and would go unseen where no notebook shows the search's card."""
        if self._has_told or in_notebook():
            return
        self._has_told = True
        with Reader(self._folder) as reader:
            counts = reader.counts(self._group)
            first = next(reader.trials(self._group, "failed"), None)
        if first:
            failure = outcomes.failure(self._folder, first.to_result(()))
            say(f"{counts['failed']} of {sum(counts.values())} trials failed. {failure}")

    def _state(self, reader: Reader) -> str:
        if self._live and self.done():
            status = self._live.status()
            if status.error or (status.is_done and status.gave_up):
                return "failed"
            return "finished" if status.is_done else "stopped"
        return reader.state()

    def __repr__(self) -> str:
        with Reader(self._folder) as reader:
            counts = markup.counted(reader.counts(self._group))
            best = reader.best_status(self._group)
            text = f"{type(self).__name__} of run {reader.meta.id}: {self._state(reader)}"
        return f"<{text}, {counts}{f', best {markup.spell(best.value)}' if best else ''}>"

    def _repr_html_(self) -> str:
        with Reader(self._folder) as reader:
            title = f"Search of run {reader.meta.id}: {self._state(reader)}"
            counts = reader.counts(self._group)
            best = reader.best_status(self._group)
            running = list(reader.trials(self._group, "running"))[:_MOST_SHOWN]
            rows = [
                (row.number, row.machine, row.parameters, reports[-1].value if reports else None)
                for row in running
                for reports in [reader.intermediate(row)]
            ]
            failed = next(reader.trials(self._group, "failed"), None) if counts["failed"] else None
        status = self._live.status() if self._live else None
        facts = {
            "trials": markup.counted(counts),
            "best value": best and f"{markup.spell(best.value)} (trial {best.number})",
            "best parameters": best and best.parameters,
            "its warnings": best and " ".join(best.warnings),
            "first failure": failed and f"trial {failed.number}: {failed.reason}",
            "error": status and status.error,
            "waiting": "" if running else self.why(),
        }
        ended = sum(counts.values()) - counts["running"] - counts["waiting"]
        return markup.card(
            title,
            markup.progress(ended, status.total if status else None),
            markup.facts(facts),
            markup.table(("running", "machine", "parameters", "latest report"), rows),
        )


class AsyncSearch(BaseSearch):
    """A search of a `Dispatcher`. Awaiting it is the same as awaiting `wait()`."""

    _live: LiveSearch

    async def wait(self, timeout: float | None = None) -> Self:
        """Waits for its end, and returns it. Failed trials raise nothing: see `trials`.

        Past `timeout` seconds it raises `TimeoutError`. Then, and if the wait is cancelled, the
        search goes on.
        """
        with self._showing() as tick:
            await self._live.over.wait(timeout, tick)
        return self._outcome()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.wait().__await__()

    def stop(self) -> None:
        """Starts no more trials, and begins to cancel those that run."""
        self._live.stop()


def to_dataframe(results: Iterable[Result]) -> pandas.DataFrame:
    """A name that is taken already gets `parameters.` or `metrics.` before it."""
    try:
        import pandas
    except ImportError:
        raise MissingExtra("`to_dataframe`", "pandas") from None
    trials = list(results)
    columns = {"number": [each.number for each in trials]}
    # The parameters come first, since pandas hides the middle columns of a wide table.
    for group, fields in (("parameters", _OUTCOME), ("metrics", _LAST)):
        mappings = [getattr(each, group) for each in trials]
        for name in dict.fromkeys(name for mapping in mappings for name in mapping):
            column = f"{group}.{name}" if name in (*columns, *_OUTCOME, *_LAST) else name
            columns[column] = [mapping.get(name) for mapping in mappings]
        columns.update({name: [getattr(each, name) for each in trials] for name in fields})
    return pandas.DataFrame(columns)


class Search(BaseSearch):
    """A search of a `Pool`, or the one that `run`, `resume` or `load` returns."""

    def wait(self, timeout: float | None = None) -> Self:
        """Waits for its end, and returns it. Failed trials raise nothing: see `trials`.

        Past `timeout` seconds it raises `TimeoutError`. Then, and after an interrupt, the search
        goes on. A notebook or a terminal shows its progress meanwhile.
        """
        try:
            with self._showing() as tick:
                self._block(timeout, tick)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("The search goes on while its run is open. `stop()` ends it.")
            raise interrupt.with_traceback(None) from None
        return self._outcome()

    def _block(self, timeout: float | None, tick: Callable[[], None] | None = None) -> None:
        if self._live:
            self._live.over.block(timeout, tick)
            return
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.done() and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(_POLL, left))
            if tick:
                tick()

    def stop(self) -> None:
        """Starts no more trials, cancels those that run, and gives them up to 15 seconds to go.

        A run that another process holds is stopped as by `remotetrial stop`.
        """
        if self._live:
            self._live.stop()
        elif not self.done():
            inbox.ask(self._folder, {"op": "stop"})
        self._block(STOP_PATIENCE)
