"""`Pool`: the blocking API. Its engine has its own thread, so it works beside any event loop."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Self, Unpack

from ..config import read_trial
from ..engine import Engine
from ..model.results import Event
from .background import Background
from .client import Client, parts_of
from .keywords import SearchKeys, Space, Target, TrialKeys
from .searches import Search
from .threads import Flag
from .trials import Trial, submit


class Pool(Client):
    """Runs trials on machines, in the background until `close`. Any thread may use it.

    `machines` are SSH aliases, `Machine`s or a YAML file's path; by default, this computer.
    `concurrency` is the most trials at once, and `dir` the run's folder. With `unattended`,
    machines go on through the queue for that long if they lose this program. The other keywords
    are the config's environment keys, where `code` defaults to none.
    """

    def _checked(self) -> None:
        self._background = Background(self._make_run())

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
        session, planner = parts_of(self)
        return Trial(submit(session, planner.trial(target, parameters, keys)))

    def search(
        self, target: Target | None = None, /, space: Space = None, **keys: Unpack[SearchKeys]
    ) -> Search:
        """Starts a search and returns at once. The keywords are the trial and search keys.

        After a first argument without a name, `target=` is the search key of that name.
        """
        session, planner = parts_of(self)
        return Search._start(session, planner.search(target, space, keys))

    def events(self, *, until_idle: bool = False) -> Iterator[Event]:
        """The run's events from its start, until it closes or, if asked, has no work left."""
        for event in parts_of(self)[0].events(until_idle):
            if isinstance(event, Flag):
                event.block()
            else:
                yield event

    def gpus(self) -> list[dict[str, Any]]:
        """Each machine's GPUs and who is on them, as `remotetrial gpus --json` lists them."""
        return self._background.run(Engine.gpus)

    def slots(self, **keys: Unpack[TrialKeys]) -> int:
        """How many such trials the machines could run at once if nobody else used them."""
        settings = read_trial(keys)
        return self._background.run(lambda engine: engine.slots(settings))
