"""What `Pool` and `Dispatcher` share: their arguments, their run, and how they are shown."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import pathlib
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, TypeAlias, Unpack

from ..code.objects import Objects
from ..config import (
    read_environment,
    read_machines,
    read_run,
    read_search,
    read_trial,
)
from ..engine import Engine
from ..errors import ConfigError
from ..model.machine import Machine
from ..record import Meta, Reader, Record, RunFolder, create_run
from ..transport import Prompt, refuse_local
from . import markup
from .display import in_notebook, say
from .executor import TrialExecutor
from .keywords import EnvironmentKeys, Path, TrialKeys
from .planner import Planner
from .session import Listener, Session

Machines: TypeAlias = Path | Machine | Sequence[str | Machine | Mapping[str, Any]] | None


class Client:
    """The base of `Pool` and `Dispatcher`.

    The arguments are checked at once. The run is made when the client opens.
    """

    _made: tuple[Session, Planner] | None = None

    def __init__(
        self,
        machines: Machines = None,
        *,
        concurrency: int | None = None,
        dir: Path | None = None,
        unattended: float | str | None = None,
        on_end: str | None = None,
        **keys: Unpack[EnvironmentKeys],
    ) -> None:
        self._notes: list[str] = []
        self._machines = read_machines(machines, self._notes.append)
        refuse_local(self._machines)
        self._environment = read_environment(keys, self._notes.append)
        self._meta = Meta()
        self._meta.concurrency = read_search(None, {"concurrency": concurrency})[1].concurrency
        run = read_run({"unattended": unattended, "on_end": on_end})
        self._meta.unattended, self._meta.on_end = run.unattended, run.on_end
        self._dir = dir
        self._checked()

    def _checked(self) -> None:
        """A pool opens here. A dispatcher waits for its event loop."""

    def _make_run(self) -> Session:
        folder = create_run(self._dir, self._meta)
        session = Session(folder, functools.partial(self._opened, folder), Engine.halted)
        objects = Objects(folder.objects)
        self._made = session, Planner(self._environment, self._machines, objects, session.notice)
        if in_notebook():
            say(f"After a kernel restart, carry on with rt.resume({str(folder.path)!r}).")
        return session

    @contextlib.asynccontextmanager
    async def _opened(
        self, folder: RunFolder, prompt: Prompt | None, listener: Listener
    ) -> AsyncIterator[Engine]:
        async with contextlib.aclosing(Engine(Record(folder), prompt)) as engine:
            engine.listen(listener)
            for note in self._notes:
                engine.notice(note)
            await engine.open(self._machines)
            yield engine

    @property
    def dir(self) -> pathlib.Path:
        """The run's folder, which `resume`, `load` and the command take."""
        return parts_of(self)[0].folder.path

    def executor(self, **keys: Unpack[TrialKeys]) -> concurrent.futures.Executor:
        """A standard executor that runs each call as a trial with these keys.

        A future gives what the function returned, or raises what it raised. Shutting the
        executor down leaves the run open.
        """
        session, planner = parts_of(self)
        return TrialExecutor(session, planner, read_trial(keys, session.notice))

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} works only in the process that opened it")

    def __repr__(self) -> str:
        if self._made is None:
            return f"<{type(self).__name__}: not open>"
        with Reader(self._made[0].folder) as reader:
            return f"<{self._title(reader)}, {markup.counted(reader.counts())}>"

    def _title(self, reader: Reader) -> str:
        state = "closed" if self._made and self._made[0].over else "open"
        return f"{type(self).__name__} of run {reader.meta.id}: {state}"

    def _repr_html_(self) -> str | None:
        if self._made is None or not self._made[0].opened:
            return None
        session, _ = parts_of(self)
        session.order(Engine.publish)
        with Reader(session.folder) as reader:
            title, counts, now = self._title(reader), reader.counts(), reader.meta.live
        facts = {
            "trials": markup.counted(counts),
            "waiting": now["waiting"][0]["reason"] if now["waiting"] else None,
            "folder": session.folder.path,
        }
        rows = [(each["name"], each["state"], each["reason"]) for each in now["machines"]]
        return markup.card(title, markup.facts(facts), markup.table(("machine", "state", ""), rows))


def parts_of(client: Client) -> tuple[Session, Planner]:
    """The way in for the API's own classes and the integrations. It is not public."""
    if client._made is None or not client._made[0].opened:
        raise ConfigError("This Dispatcher is not open. Use it in `async with`, or await it.")
    client._made[0].check_opened()
    return client._made
