"""A function's line to the program that submitted it.

Questions travel among the trial's reports. The latest answer replaces a file, and may come
twice, so each question has a number.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import threading
import time

from .trial import _append

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LONGEST = 1 << 20  # the runner skips a longer line
_WORTH_SAYING = 20.0


class Line:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asked = 0

    def tell(self, message: object) -> None:
        _send({"ask": None, "message": message})

    def ask(self, message: object, patience: float) -> Any:
        """Raises TimeoutError after `patience` seconds."""
        with self._lock:
            self._asked += 1
            _send({"ask": self._asked, "message": message})
            began, said = time.monotonic(), False
            while (waited := time.monotonic() - began) < patience:
                time.sleep(min(0.05, 0.0005 + waited / 10))
                with contextlib.suppress(OSError), open(os.environ["REMOTETRIAL_ANSWERS"]) as file:
                    number, answer = json.load(file)
                    if number == self._asked:
                        return answer
                if waited > _WORTH_SAYING and not said:
                    said = True
                    print("Waiting for the program that submitted this trial.", file=sys.stderr)
        raise TimeoutError(
            f"the program that submitted this trial did not answer in {patience:g} s"
        )


def _send(record: object) -> None:
    line = json.dumps(record).encode() + b"\n"
    if len(line) > _LONGEST:
        raise ValueError("this is over 1 MiB. Write large data under remotetrial.output_dir()")
    _append(os.environ["REMOTETRIAL_METRICS"], line)
    with contextlib.suppress(OSError):
        os.kill(int(os.environ["REMOTETRIAL_KEEPER"]), signal.SIGUSR1)  # or it waits for a poll
