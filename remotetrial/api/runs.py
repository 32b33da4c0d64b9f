"""Whole runs from Python. Like the command, it opens them through `experiment`."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..config import read_config
from ..config.settings import Config
from ..engine import Engine
from ..errors import ConfigError
from ..experiment import running
from ..experiment.edits import passed_over
from ..record import Reader, RunFolder
from ..record.finding import find_run
from .background import Background
from .display import in_notebook, say
from .searches import LiveSearch, Search
from .session import Session


def run(
    config: str | os.PathLike[str],
    dir: str | os.PathLike[str] | None = None,
    *,
    overrides: Sequence[str] = (),
    simulate: bool = False,
) -> Search:
    """Runs a config file to its end, and returns its search.

    `dir` is the run's folder, and `overrides` are `KEY=VALUE` texts as for `--set`. An interrupt
    stops the trials, ready for `resume`. In a notebook it stops only the wait.
    """
    read = read_config(config, _listed(overrides))
    folder = running.create(read, dir, simulate=simulate)
    if in_notebook():
        say(f"After an interrupt or a restart, carry on with rt.resume({str(folder.path)!r}).")
    return _drive(folder, read, (), retry_failed=False)


def resume(
    run: str | os.PathLike[str] | None = None,
    *,
    overrides: Sequence[str] = (),
    retry_failed: bool = False,
) -> Search:
    """Carries a run on to its end, and returns its latest search.

    `run` is an id, a name or a folder; by default, the latest run. Trials that are still running
    are taken back. `retry_failed` runs the failed ones again, on today's code.
    """
    folder = find_run(run)
    if (session := Session.of(folder)) is None:
        overrides = _listed(overrides)
        with Reader(folder) as reader:
            for message in passed_over(reader, overrides, retry_failed, "overrides={!r}".format):
                say(message)
        return _drive(folder, None, overrides, retry_failed)
    if overrides or retry_failed:
        raise ConfigError(
            f"The run in {folder.path} is still going on in this process, so it cannot be "
            "changed. Close its pool, or end it with `remotetrial stop`, and resume it then."
        )
    search = load(folder.path)
    done = session.call(lambda: session.when(Engine.finished))
    with search._showing() as tick:
        done.block(None, tick)
    return search.wait() if search._live else search


def load(run: str | os.PathLike[str] | None = None) -> Search:
    """A run's latest search, live or ended, without starting anything.

    For a run with no search, `trials` holds all that was submitted.
    """
    folder = find_run(run)
    with Reader(folder) as reader:
        group = reader.main_group()
    session = Session.of(folder)
    if session is None or group is None:
        return Search(folder, group, None)
    return Search(folder, group, session.call(lambda: LiveSearch(session, group)))


def _listed(overrides: Sequence[str]) -> Sequence[str]:
    return [overrides] if isinstance(overrides, str) else overrides


def _drive(
    folder: RunFolder, config: Config | None, overrides: Sequence[str], retry_failed: bool
) -> Search:
    session = Session(
        folder,
        lambda prompt, listener: running.running(
            folder,
            config,
            overrides=overrides,
            retry_failed=retry_failed,
            prompt=prompt,
            listener=listener,
        ),
        Engine.finished,
    )
    background = Background(session)
    try:
        session.call(lambda: None)  # the journal now has the search
        with load(folder.path)._showing() as tick:
            session.over.block(None, tick)
    except KeyboardInterrupt:
        if not in_notebook():
            background.close()
            say(f"The run has stopped. Carry on with rt.resume({str(folder.path)!r}).")
        raise
    background.close()
    if session.error:
        raise session.error
    search = load(folder.path)
    search._tell_of_failures()
    return search
