"""The `remotetrial` command's entry: it turns errors into messages and exit statuses."""

from __future__ import annotations

import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from .. import system
from ..errors import ConfigError, Error
from .arguments import parse
from .text import UNREACHED, complain

INTERRUPTED = 130
_YOUNG_OBJECTS = 50_000  # with Python's 700, collecting takes a tenth of the time of our imports


def main(argv: Sequence[str] | None = None) -> int:
    system.prepare_output()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Saved output is read back as UTF-8, where an escape would be another text.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
    arguments = parse(argv)
    gc.set_threshold(_YOUNG_OBJECTS)
    if os.environ.get("REMOTETRIAL_DEBUG"):
        import logging

        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("remotetrial").setLevel(logging.DEBUG)
    try:
        # Each command loads only what it needs, so that `status` and `--help` answer at once.
        module, _, function = arguments.handler.partition(":")
        commands = importlib.import_module(f".commands.{module}", __package__)
        status: int = getattr(commands, function)(arguments) or 0
        sys.stdout.flush()
    except Error as error:
        complain(f"remotetrial: {error}")
        return arguments.own_failure or (2 if isinstance(error, ConfigError) else 1)
    except KeyboardInterrupt:
        if arguments.handler == "run:resume":
            complain(UNREACHED)
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        complain(f"remotetrial: {error}")
        return arguments.own_failure or 1
    return status
