"""`Dispatcher`, and the verbs that need no waiting, which `Pool` has too."""

from __future__ import annotations

import asyncio
import concurrent.futures
import pathlib
from collections.abc import AsyncIterator, Generator, Mapping
from typing import Any, Self, Unpack

from ..config import read_trial
from ..errors import ConfigError
from ..model.results import Event
from ..record import Reader
from . import markup, survey
from .desk import Desk, Plan
from .executor import TrialExecutor
from .keys import EnvironmentKeys, Machines, Path, SearchKeys, Space, Target, TrialKeys
from .search import AsyncSearch
from .trial import AsyncTrial
from .waiting import Flag


class Client:
    _made: Desk | None = None

    @property
    def _desk(self) -> Desk:
        if self._made is None or not self._made.session.opened:
            raise ConfigError("This Dispatcher is not open. Use it in `async with`, or await it.")
        self._made.session.check_opened()
        return self._made

    @property
    def dir(self) -> pathlib.Path:
        """The run's folder, which `resume`, `load` and the command take."""
        return self._desk.session.folder.path

    def executor(self, **keys: Unpack[TrialKeys]) -> concurrent.futures.Executor:
        """A standard executor that runs each call as a trial with these keys.

        A future gives what the function returned, or raises what it raised. Shutting the
        executor down leaves the run open.
        """
        return TrialExecutor(self._desk, read_trial(keys, self._desk.session.notice))

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} works only in the process that opened it")

    def __repr__(self) -> str:
        if self._made is None:
            return f"<{type(self).__name__}: not open>"
        with Reader(self._made.session.folder) as reader:
            return f"<{self._title(reader)}, {markup.counted(reader.counts())}>"

    def _title(self, reader: Reader) -> str:
        state = "closed" if self._made and self._made.session.over else "open"
        return f"{type(self).__name__} of run {reader.meta('id')}: {state}"

    def _repr_html_(self) -> str | None:
        if self._made is None or not self._made.session.opened:
            return None
        session = self._desk.session
        with Reader(session.folder) as reader:
            title, counts, now = self._title(reader), reader.counts(), reader.meta("live")
        if not session.over:
            now = session.call(session.engine.status.snapshot)
        facts = {
            "trials": markup.counted(counts),
            "waiting": now["waiting"][0]["reason"] if now["waiting"] else None,
            "folder": session.folder.path,
        }
        rows = [(each["name"], each["state"], each["reason"]) for each in now["machines"]]
        return markup.card(title, markup.facts(facts), markup.table(("machine", "state", ""), rows))


def desk_of(client: Client) -> Desk:
    """The integrations' way in. It is no part of the public interface."""
    return client._desk


class Dispatcher(Client):
    """Runs trials on machines, from the caller's event loop. Open it with `async with` or `await`.

    `machines` are SSH aliases, `Machine`s or a YAML file's path; by default, this computer.
    `concurrency` is the most trials at once, and `dir` the run's folder. The other keywords are
    the config's environment keys, where `code` defaults to none.
    """

    def __init__(
        self,
        machines: Machines = None,
        *,
        concurrency: int | None = None,
        dir: Path | None = None,
        **keys: Unpack[EnvironmentKeys],
    ) -> None:
        self._plan = Plan(machines, concurrency, dir, keys)

    async def __aenter__(self) -> Self:
        if self._made is None:
            self._made = Desk(self._plan)
            self._made.session.start(asyncio.get_running_loop())
        try:
            await self._made.session.opened.wait()
            self._made.session.check_opened()
        except BaseException:
            await self.aclose()
            raise
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Cancels submitted trials, stops searches so that they can be resumed, and disconnects."""
        if self._made:
            self._made.session.halt()
            await self._made.session.over.wait()

    def submit(
        self,
        target: Target,
        parameters: Mapping[str, Any] | None = None,
        **keys: Unpack[TrialKeys],
    ) -> AsyncTrial:
        """Queues one trial and returns at once. Await the trial for its result.

        `target` is a command with placeholders, a function, or "module:function". A function
        gets the parameters by keyword. The other keywords are the config's trial keys.
        """
        desk = self._desk
        return AsyncTrial(desk.submit(desk.planner.trial(target, parameters, keys)))

    def search(
        self, target: Target, space: Space = None, **keys: Unpack[SearchKeys]
    ) -> AsyncSearch:
        """Starts a search and returns at once. The keywords are the trial and search keys."""
        desk = self._desk
        live = desk.search(desk.planner.search(target, space, keys))
        return AsyncSearch(desk.session.folder, live.searching.job.number, live)

    async def events(self, *, until_idle: bool = False) -> AsyncIterator[Event]:
        """The run's events from its start, until it closes or, if asked, has no work left."""
        for event in self._desk.events(until_idle):
            if isinstance(event, Flag):
                await event.wait()
            else:
                yield event

    async def gpus(self) -> list[dict[str, Any]]:
        """Each machine's GPUs and who is on them, as `remotetrial gpus --json` lists them."""
        return await survey.gpus(self._desk.session.engine)

    async def slots(self, **keys: Unpack[TrialKeys]) -> int:
        """How many such trials the machines could run at once if nobody else used them."""
        return await survey.slots(self._desk.session.engine, read_trial(keys))
