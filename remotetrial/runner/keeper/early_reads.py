"""Notes which variables the preloaded modules read as they load, since a fork sets them too late.

A script that begins with `os.environ["KERAS_BACKEND"] = "torch"` would otherwise run on another
backend, and nothing would say so. Reads from C are not seen.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# Every trial has its own, and libraries that look at them early look again when it matters.
_READ_AGAIN = ("CUDA_VISIBLE_DEVICES", "PWD")


class EarlyReads:
    """`readers` has the package whose import first read each variable."""

    def __init__(self) -> None:
        self.readers: dict[str, str] = {}

    @contextlib.contextmanager
    def noted(self, module: str) -> Iterator[None]:
        """Notes the reads in the block as those of `module`. A copy of all variables is none."""
        plain: Any = type(os.environ)
        readers, listed = self.readers, {}

        def names(environ: Any) -> Iterator[str]:
            for name in plain.__iter__(environ):
                listed[id(name)] = name  # each is a new object, unlike a name in someone's code
                yield name

        def get(environ: Any, name: str) -> Any:
            if id(name) not in listed and name not in _READ_AGAIN:
                readers.setdefault(name, module.partition(".")[0])
            return plain.__getitem__(environ, name)

        _override(plain, __iter__=names, __getitem__=get)
        try:
            yield
        finally:
            os.environ.__class__ = plain

    def warn_of_changes(self) -> None:
        """From now on, the trial gets a warning if it sets one on its way to the import."""
        plain: Any = type(os.environ)
        readers, path = dict(self.readers), os.environ.get("REMOTETRIAL_METRICS", os.devnull)

        def put(environ: Any, name: str, value: str) -> None:
            is_new = name in readers and environ.get(name) != value
            plain.__setitem__(environ, name, value)
            if is_new and _is_before_import(readers[name], sys._getframe(1)):
                text = (
                    f"it sets {name}, which the preloaded {readers.pop(name)} had read already. "
                    "Set it under `env` as well, or take that module out of `preload`."
                )
                with contextlib.suppress(OSError), open(path, "a") as file:
                    file.write(json.dumps({"remotetrial_preload": text}) + "\n")

        if readers:
            _override(plain, __setitem__=put)


def _override(plain: type, **methods: object) -> None:
    """Changes the object in place, since modules hold it from `from os import environ`."""
    os.environ.__class__ = type(plain.__name__, (plain,), methods)


def _is_before_import(package: str, frame: FrameType | None) -> bool:
    """Whether the user's running code has imports ahead of it, and none of `package` behind it."""
    import dis

    has_more = False
    while frame and frame.f_globals.get("__package__") != __package__:
        if "-packages/" in frame.f_code.co_filename:
            if frame.f_code.co_name == "<module>":  # a library's own business as it loads
                return False
        else:
            for each in dis.get_instructions(frame.f_code):
                if each.opname == "IMPORT_NAME":
                    has_more |= each.offset > frame.f_lasti
                    if each.offset <= frame.f_lasti and each.argval.partition(".")[0] == package:
                        return False
        frame = frame.f_back
    return has_more
