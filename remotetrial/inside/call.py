"""Runs a function as a trial: `python -m remotetrial.inside.call DIGEST`.

The result file holds two pickles: a header of plain values, and then what the function returned
or, for a caller that wants it, what it raised.
"""

from __future__ import annotations

import os
import pickle
import sys

from .standins import MARKER
from .trial import _append, params, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

PROTOCOL = 5
PYTHON = "{} {}.{}".format(sys.implementation.name, *sys.version_info[:2])
_MOST_METRICS = 1000  # a longer dict is data
_MOST_NESTED, _DEEPEST = 30, 2  # and so is one inside it that is longer, or lies deeper


def main(digest: str) -> int:
    wants_error = False
    try:
        # The header comes first, so that the path is set before anything is imported.
        header, whole = _Objects().load(digest)
        wants_error = header["wants_error"]
        sys.path[1:1] = map(os.path.abspath, header["path"])
        function, args, kwargs = _Objects().loads(whole)
        if isinstance(function, str):
            function = _find(function)
        sys.argv = [getattr(function, "__name__", "trial")]  # the function may use argparse
        value = function(*args, **(params() if kwargs is None else kwargs))
        if type(value).__name__ == "coroutine":
            import asyncio

            value = asyncio.run(value)
        _report(value)
        _write({"raised": False}, *_pickled(value))
    except Exception as error:
        _fail(error, wants_error)
        return 1
    return 0


class _Objects:
    """Loads pickles whose large parts are files of their own."""

    def __init__(self) -> None:
        self._parts: dict[int, Any] = {}

    def load(self, digest: str) -> Any:
        return self.loads(self._read(digest))

    def loads(self, data: bytes) -> Any:
        import io

        class Unpickler(pickle.Unpickler):
            persistent_load = self._fetch

            def find_class(self, module: str, name: str) -> Any:
                if module.partition(".")[0] == "cloudpickle":
                    _cloudpickle()
                return super().find_class(module, name)

        return Unpickler(io.BytesIO(data)).load()

    def _read(self, digest: str) -> bytes:
        with open(os.path.join(os.environ["REMOTETRIAL_OBJECTS"], digest), "rb") as file:
            return file.read()

    def _fetch(self, reference: tuple[Any, ...]) -> Any:
        kind, digest = reference[:2]
        if kind == "part":
            if reference[2] not in self._parts:
                self._parts[reference[2]] = self.load(digest)
            return self._parts[reference[2]]
        data = self._read(digest)
        if kind == "str":
            return data.decode("utf-8", "surrogatepass")
        return bytearray(data) if kind == "bytearray" else data


def _cloudpickle() -> ModuleType:
    """The copy that wrote the pickle: an installed one may be too old to read it."""
    if "cloudpickle" not in sys.modules:
        library = next((p for p in sys.path if os.path.exists(os.path.join(p, MARKER))), ".")
        sys.path.insert(0, os.path.join(library, "fallback"))
        try:
            __import__("cloudpickle")
        finally:
            del sys.path[0]
    return sys.modules["cloudpickle"]


def _find(name: str) -> Any:
    from importlib import import_module

    module, _, attributes = name.partition(":")
    found: Any = import_module(module)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    return found


def _is_number(value: Any) -> bool:
    """True for NumPy's and torch's scalars as well."""
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def _report(value: Any) -> None:
    if isinstance(value, dict) and len(value) <= _MOST_METRICS:
        numbers = _numbers(value, _DEEPEST)
        if numbers:
            report(numbers, final=True)
    elif _is_number(value) and not (isinstance(value, int) and value.bit_length() > 1000):
        report(value, final=True)


def _numbers(mapping: dict[Any, Any], depth: int) -> dict[str, Any]:
    """The numbers in a dict, and in the short dicts inside it."""
    found = {}
    for name, item in mapping.items():
        if isinstance(item, dict) and depth and len(item) <= _MOST_NESTED:
            item = _numbers(item, depth - 1) or None
        elif not _is_number(item):
            item = None
        if isinstance(name, str) and item is not None:
            found[name] = item
    return found


def _pickled(value: object) -> tuple[str | None, bytes]:
    """Which Python the pickle needs, if it may hold code, and the pickle."""
    try:
        return None, pickle.dumps(value, PROTOCOL)
    except Exception:
        pass
    try:
        return PYTHON, _cloudpickle().dumps(value, PROTOCOL)
    except Exception as error:
        raise TypeError(
            f"the function's result cannot be sent back ({error}). Return plain values, and "
            "write other things under remotetrial.output_dir()"
        ) from None


def _write(header: dict[str, Any], python: str | None, data: bytes) -> None:
    path = os.environ["REMOTETRIAL_RESULT"]
    for part in (path, os.environ.get("REMOTETRIAL_SPARE", "") + ".result"):
        if os.path.isabs(part) and os.path.isfile(part):  # an earlier write failed half-way
            os.unlink(part)
    _append(path, pickle.dumps({**header, "python": python}, PROTOCOL) + data, "result")


def _fail(error: Exception, wants_error: bool) -> None:
    """The traceback goes to the log alone, where secrets are blanked out."""
    import contextlib
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    sys.stderr.write(text)
    pickled: tuple[str | None, bytes] = None, b""
    with contextlib.suppress(TypeError):
        pickled = _pickled(error) if wants_error else pickled
    with contextlib.suppress(OSError):
        _write({"raised": True, "lines": text.count("\n")}, *pickled)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
