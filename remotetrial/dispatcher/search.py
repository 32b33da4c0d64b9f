"""A search as its caller holds it: live, or read from a run's folder."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..engine.searching import Searching
from ..errors import Error
from ..model.results import Result
from ..record import Reader, RunFolder
from . import markup, outcomes
from .frames import to_dataframe
from .notebook import in_notebook, live, live_line, say
from .session import Session
from .waiting import WaitTimeout

if TYPE_CHECKING:
    import pandas

_MOST_SHOWN = 8


class LiveSearch:
    """What the API's own parts know of a live search. Make it on the loop."""

    def __init__(self, session: Session, searching: Searching) -> None:
        self.session = session
        self.searching = searching
        self.over = session.when(lambda _: searching.done.wait())

    def stop(self) -> None:
        self.session.order(lambda _: None if self.over else self.searching.stop())

    def why(self) -> str:
        def explain() -> str:
            engine, searching = self.session.engine, self.searching
            if engine.closed or not searching.is_asking:
                return ""
            return engine.run.scheduler.why(searching.demand)

        return self.session.call(explain)

    def check(self) -> None:
        """Once it is `over`, raises what kept it from its end."""
        if self.searching.error:
            raise self.searching.error
        if not self.searching.done.is_set():
            raise self.session.end_error()


class BaseSearch:
    """With no `job`, it stands for all the trials of a run that has no search."""

    def __init__(self, folder: RunFolder, job: int | None, live_search: LiveSearch | None) -> None:
        self._folder = folder
        self._job = job
        self._live = live_search
        self._has_told = False

    @property
    def dir(self) -> Path:
        """The run's folder, which `resume` and `load` take."""
        return self._folder.path

    @property
    def trials(self) -> list[Result]:
        """Each trial so far, in every state, by number."""
        with Reader(self._folder) as reader:
            return [outcomes.with_any_value(self._folder, it) for it in reader.results(self._job)]

    @property
    def best(self) -> Result | None:
        """The best succeeded trial so far. None without one, or without a `goal`."""
        with Reader(self._folder) as reader:
            best = reader.best(self._job)
        return best and outcomes.with_any_value(self._folder, best)

    def to_dataframe(self) -> pandas.DataFrame:
        """One row for each trial, with a column for each parameter and metric. Needs pandas."""
        with Reader(self._folder) as reader:
            return to_dataframe(row.to_result(()) for row in reader.trials(self._job))

    def done(self) -> bool:
        """Whether `wait` has no need to wait."""
        return bool(self._live.over) if self._live else not self._folder.is_live()

    def why(self) -> str:
        """Why its next trial does not start. Empty if none is waiting."""
        if self._live:
            return self._live.why()
        with Reader(self._folder) as reader:
            waiting = (reader.meta("live") or {}).get("waiting") if not self.done() else None
        return str(waiting[-1]["reason"]) if waiting else ""

    def _showing(self) -> contextlib.AbstractContextManager[Callable[[], None] | None]:
        return live(self._repr_html_, keep=True) if in_notebook() else live_line(self._progress)

    def _progress(self) -> str:
        with Reader(self._folder) as reader:
            counts, best = reader.counts(self._job), reader.best(self._job)
        total = self._live and self._live.searching.total
        text = markup.counted(counts) + (f" of {total}" if total else "")
        return text + (f"; best {markup.spell(best.value)} (trial {best.number})" if best else "")

    def _outcome(self) -> Self:
        if not self.done():
            with Reader(self._folder) as reader:
                counts = markup.counted(reader.counts(self._job))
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
            counts = reader.counts(self._job)
            first = next(reader.trials(self._job, "failed"), None)
        if first:
            failure = outcomes.failure(self._folder, first.to_result(()))
            say(f"{counts['failed']} of {sum(counts.values())} trials failed. {failure}")

    def _state(self, reader: Reader) -> str:
        if self._live and self.done():
            try:
                self._live.check()
            except Error:
                return "failed" if self._live.searching.error else "stopped"
            return "failed" if self._live.searching.gave_up else "finished"
        return reader.state()

    def __repr__(self) -> str:
        with Reader(self._folder) as reader:
            counts, best = markup.counted(reader.counts(self._job)), reader.best(self._job)
            text = f"{type(self).__name__} of run {reader.meta('id')}: {self._state(reader)}"
        return f"<{text}, {counts}{f', best {markup.spell(best.value)}' if best else ''}>"

    def _repr_html_(self) -> str:
        with Reader(self._folder) as reader:
            title = f"Search of run {reader.meta('id')}: {self._state(reader)}"
            counts, best = reader.counts(self._job), reader.best(self._job)
            running = list(reader.trials(self._job, "running"))[:_MOST_SHOWN]
            rows = [
                (row.number, row.machine, row.parameters, reports[-1].value if reports else None)
                for row in running
                for reports in [reader.intermediate(row)]
            ]
            failed = next(reader.trials(self._job, "failed"), None) if counts["failed"] else None
        searching = self._live and self._live.searching
        facts = {
            "trials": markup.counted(counts),
            "best value": best and f"{markup.spell(best.value)} (trial {best.number})",
            "best parameters": best and best.parameters,
            "its warnings": best and " ".join(best.warnings),
            "first failure": failed and f"trial {failed.number}: {failed.reason}",
            "error": searching and searching.error,
            "waiting": "" if running else self.why(),
        }
        ended = sum(counts.values()) - counts["running"] - counts["waiting"]
        return markup.card(
            title,
            markup.progress(ended, searching.total if searching else None),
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
