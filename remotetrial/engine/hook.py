"""`on_end`: the user's shell line, which hears how a run ended."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import subprocess
import threading
from collections.abc import Callable

from .. import system
from ..errors import RunError
from ..record import Reader, Record
from ..record.describing import status_json

_FIRST_REMARK = 10.0
_STANDARD_ERROR = 2


class Hook:
    """Make it before the record closes. From then until `run` is over, `wait` waits for it."""

    def __init__(self, record: Record) -> None:
        self._folder = record.folder
        self._line, self._cwd = record.meta.on_end, record.meta.started_in
        self._held = contextlib.ExitStack()
        with contextlib.suppress(OSError):  # on a full disk, it is needed all the more
            note = self._held.enter_context(self._folder.hook.open("w"))
            system.lock(note.fileno(), wait=True)

    async def run_in_background(self) -> None:
        """What it prints goes into the run's log."""
        with contextlib.suppress(OSError), self._folder.open_log() as log:
            await self.run(lambda text: print(text, file=log, flush=True), log.fileno())

    async def run(self, tell: Callable[[str], None], output: int = _STANDARD_ERROR) -> None:
        """A failure is told, and left for `status` to show."""
        with self._held:
            try:
                status = await self._call(tell, output)
                cause = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
                failure = f"`on_end` failed: {cause}." if status else None
            except (OSError, RunError) as error:
                failure = f"`on_end` could not start: {error}."
            if failure:
                tell(failure)
                with contextlib.suppress(OSError):
                    self._folder.hook.write_text(failure, "utf-8")

    async def _call(self, tell: Callable[[str], None], output: int) -> int:
        with Reader(self._folder) as reader:
            status = json.dumps(status_json(reader), indent=2) + "\n"
        # asyncio's own subprocesses are missing from the loop that Jupyter uses on Windows.
        process = subprocess.Popen(
            system.shell_script(self._line or ""),
            shell=True,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=self._cwd if self._cwd and os.path.isdir(self._cwd) else None,
        )
        ended, loop = asyncio.Event(), asyncio.get_running_loop()

        def feed() -> None:
            process.communicate(status.encode())
            with contextlib.suppress(RuntimeError):  # the process outlived the loop
                loop.call_soon_threadsafe(ended.set)

        threading.Thread(target=feed, name="on_end", daemon=True).start()
        pause = _FIRST_REMARK
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), pause)
                return process.returncode
            tell(f"Waiting for `on_end`, which is process {process.pid}.")
            pause *= 6
