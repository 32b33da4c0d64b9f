"""`Pool`: the verbs of `Dispatcher`, blocking."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Self, Unpack

from ..config import read_trial
from ..dispatcher import survey
from ..dispatcher.core import Client
from ..dispatcher.desk import Desk, Plan
from ..dispatcher.keys import EnvironmentKeys, Machines, Path, SearchKeys, Space, Target, TrialKeys
from ..dispatcher.waiting import Flag
from ..model.results import Event
from .background import Background
from .handles import Search, Trial


class Pool(Client):
    """Runs trials on machines, in the background until `close`. Any thread may use it.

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
        self._made = Desk(Plan(machines, concurrency, dir, keys))
        self._background = Background(self._made.session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._background.warn_if_busy("The pool's `with` block has ended")
        self.close()

    def close(self) -> None:
        """Cancels submitted trials, stops searches so that they can be resumed, and disconnects."""
        self._background.close()

    def submit(
        self,
        target: Target,
        parameters: Mapping[str, Any] | None = None,
        **keys: Unpack[TrialKeys],
    ) -> Trial:
        """Queues one trial and returns at once.

        `target` is a command with placeholders, a function, or "module:function". A function
        gets the parameters by keyword. The other keywords are the config's trial keys.
        """
        desk = self._desk
        return Trial(desk.submit(desk.planner.trial(target, parameters, keys)))

    def search(self, target: Target, space: Space = None, **keys: Unpack[SearchKeys]) -> Search:
        """Starts a search and returns at once. The keywords are the trial and search keys."""
        desk = self._desk
        live = desk.search(desk.planner.search(target, space, keys))
        return Search(desk.session.folder, live.searching.job.number, live)

    def events(self, *, until_idle: bool = False) -> Iterator[Event]:
        """The run's events from its start, until it closes or, if asked, has no work left."""
        for event in self._desk.events(until_idle):
            if isinstance(event, Flag):
                event.block()
            else:
                yield event

    def gpus(self) -> list[dict[str, Any]]:
        """Each machine's GPUs and who is on them, as `remotetrial gpus --json` lists them."""
        return self._background.run(lambda: survey.gpus(self._desk.session.engine))

    def slots(self, **keys: Unpack[TrialKeys]) -> int:
        """How many such trials the machines could run at once if nobody else used them."""
        settings = read_trial(keys)
        return self._background.run(lambda: survey.slots(self._desk.session.engine, settings))
