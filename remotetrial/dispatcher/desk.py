"""A run that takes work from its caller: what `Dispatcher`, `Pool` and the integrations share."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import attrs

from ..config import idle_settings, read_environment, read_machines, read_search, space_warnings
from ..engine.core import Engine, create_run
from ..engine.jobs import JobSpec
from ..hosts.objects import Objects
from ..model.results import Event
from ..model.settings import TrialSettings
from ..record import RunFolder
from ..transport import Prompt
from . import outcomes
from .keys import Machines, Path
from .notebook import in_notebook, say
from .search import LiveSearch
from .session import Listener, Session
from .trial import Ticket
from .waiting import Flag
from .work import Planner, Work


class Plan:
    """The constructor's arguments, checked before anything is made."""

    def __init__(
        self, machines: Machines, concurrency: int | None, dir: Path | None, keys: Mapping[str, Any]
    ) -> None:
        self.notes: list[str] = []
        self.machines = read_machines(machines, self.notes.append)
        self.environment = read_environment(keys, self.notes.append)
        self.concurrency = read_search(None, {"concurrency": concurrency})[1].concurrency
        self.dir = dir


class Desk:
    def __init__(self, plan: Plan) -> None:
        folder = create_run(plan.dir, {"concurrency": plan.concurrency})
        self.machines = plan.machines
        opener = functools.partial(_opened, folder, plan)
        self.session = Session(folder, opener, lambda engine: engine.run.halted.wait())
        copies = not all(machine.cwd for machine in plan.machines)
        objects = Objects(folder.objects)
        self.planner = Planner(plan.environment, objects, self.session.notice, copies=copies)
        self._checked: TrialSettings | None = None
        if in_notebook():
            say(f"After a kernel restart, carry on with rt.resume({str(folder.path)!r}).")

    def submit(self, work: Work) -> Ticket:
        def start() -> Ticket:
            trial = self.session.engine.submit(work.spec, work.call, work.parameters)
            self._advise(work.spec.trial)
            return Ticket(self.session, trial)

        return self.session.call(start)

    def search(self, spec: JobSpec) -> LiveSearch:
        def start() -> LiveSearch:
            engine = self.session.engine
            searching = engine.search(spec)
            if name := searching.settings.name:
                engine.run.journal.set_meta("name", name)
            self._advise(spec.trial)
            for warning in space_warnings(searching.settings, (spec.call or {}).get("command")):
                engine.run.notice(warning)
            return LiveSearch(self.session, searching)

        return self.session.call(start)

    def name_best(self, ticket: Ticket) -> None:
        """For the command to show, where the search is another library's."""

        def store(engine: Engine) -> None:
            engine.run.journal.set_meta("best", ticket.trial.row.number)
            engine.run.wake()

        self.session.order(store)

    def _advise(self, settings: TrialSettings) -> None:
        if settings != self._checked:
            self._checked = settings
            for warning in idle_settings(settings, self.machines):
                self.session.engine.run.notice(warning)

    def events(self, until_idle: bool) -> Iterator[Event | Flag]:
        """Yields a flag to wait for whenever there is no event yet."""
        session, position = self.session, 0
        while True:
            # The flag is taken before the look at the state, so that no change falls between.
            events, position, news = session.feed.since(position)
            if not events and (session.over or (until_idle and session.call(session.is_idle))):
                if news:
                    continue
                return
            for event in events:
                result = event.result and outcomes.with_any_value(session.folder, event.result)
                yield attrs.evolve(event, result=result) if result else event
            if not events:
                yield news


@contextlib.asynccontextmanager
async def _opened(
    folder: RunFolder, plan: Plan, prompt: Prompt | None, listener: Listener
) -> AsyncIterator[Engine]:
    engine = Engine(folder, prompt)
    try:
        engine.run.listeners.append(listener)
        for note in plan.notes:
            engine.run.notice(note)
        await engine.open(plan.machines)
        yield engine
    finally:
        await engine.aclose()
