"""The process that holds a queue. It logs in at the terminal, and then leaves it."""

from __future__ import annotations

import asyncio
import contextlib
import pickle
import shutil
import subprocess
import sys

from .. import system
from ..config.settings import Config
from ..errors import Error, RunError
from ..experiment.queue.holding import holding
from ..model.results import Event
from ..record import Reader, RunFolder
from .console import Console
from .detaching import Detacher
from .text import complain

_OPEN_FILES = 8192


def start(queue: RunFolder, config: Config | None = None) -> None:
    """Returns once it is live.

    A new process, because this one has used SQLite and so must not fork. The config goes through
    a pipe, since it may hold a password.
    """
    if queue.is_live():
        return
    argv = [sys.executable, "-P", "-m", __name__]
    try:
        task = pickle.dumps((queue.path, config))
        if subprocess.run(argv, input=task, stdout=subprocess.DEVNULL).returncode:
            raise RunError("The queue could not start, for the reason above.")
    finally:
        with contextlib.suppress(RunError):
            with Reader(queue) as reader:
                is_in_use = queue.is_live() or reader.groups()
            if not is_in_use:
                shutil.rmtree(queue.path)


async def _hold(folder: RunFolder, config: Config | None, detacher: Detacher) -> None:
    console = Console()

    def hear(event: Event) -> None:
        if event.kind in ("machine", "notice"):
            console.complain(event.message)

    # The handlers stay until the queue has closed.
    async with (
        contextlib.AsyncExitStack() as ending,
        holding(folder, config, console.prompt, hear) as queue,
    ):
        engine = queue.engine
        ending.enter_context(system.on_ending(lambda _: engine.halt(detach=True)))
        await engine.until(
            lambda: (
                engine.is_halted or all(m.state != "connecting" for m in engine.status().machines)
            )
        )
        engine.check_open()
        detacher.leave(folder)
        await queue.serve()


def _main() -> int:
    detacher = Detacher()
    path, config = pickle.load(sys.stdin.buffer)
    system.allow_open_files(_OPEN_FILES)
    try:
        asyncio.run(_hold(RunFolder(path), config, detacher))
    except (Error, OSError) as error:
        complain(f"remotetrial: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(_main())
