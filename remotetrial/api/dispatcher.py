"""`Dispatcher`: the API for asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Generator, Mapping
from typing import Any, Self, Unpack

from ..config import read_trial
from ..model.results import Event
from .client import Client, parts_of
from .keywords import SearchKeys, Space, Target, TrialKeys
from .searches import AsyncSearch
from .threads import Flag
from .trials import AsyncTrial, submit


class Dispatcher(Client):
    """Runs trials on machines, from the caller's event loop. Open it with `async with` or `await`.

    `machines` are SSH aliases, `Machine`s or a YAML file's path; by default, this computer.
    `concurrency` is the most trials at once, and `dir` the run's folder. The other keywords are
    the config's environment keys, where `code` defaults to none.
    """

    async def __aenter__(self) -> Self:
        if self._made is None:
            self._make_run().start(asyncio.get_running_loop())
        assert self._made is not None
        try:
            await self._made[0].opened.wait()
            self._made[0].check_opened()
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
            self._made[0].halt()
            await self._made[0].over.wait()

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
        session, planner = parts_of(self)
        return AsyncTrial(submit(session, planner.trial(target, parameters, keys)))

    def search(
        self, target: Target | None = None, /, space: Space = None, **keys: Unpack[SearchKeys]
    ) -> AsyncSearch:
        """Starts a search and returns at once. The keywords are the trial and search keys.

        After a first argument without a name, `target=` is the search key of that name.
        """
        session, planner = parts_of(self)
        return AsyncSearch._start(session, planner.search(target, space, keys))

    async def events(self, *, until_idle: bool = False) -> AsyncIterator[Event]:
        """The run's events from its start, until it closes or, if asked, has no work left."""
        for event in parts_of(self)[0].events(until_idle):
            if isinstance(event, Flag):
                await event.wait()
            else:
                yield event

    async def gpus(self) -> list[dict[str, Any]]:
        """Each machine's GPUs and who is on them, as `remotetrial gpus --json` lists them."""
        return await parts_of(self)[0].engine.gpus()

    async def slots(self, **keys: Unpack[TrialKeys]) -> int:
        """How many such trials the machines could run at once if nobody else used them."""
        return await parts_of(self)[0].engine.slots(read_trial(keys))
