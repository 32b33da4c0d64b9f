"""A function and its arguments as stored objects. `inside.call` loads them."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import pickle
import sys
import sysconfig
import threading
import types
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import cloudpickle

from ..code.objects import Objects
from ..config.settings import EnvironmentSettings
from ..errors import ConfigError, Error
from ..inside.call import PROTOCOL

LARGE = 64 << 10  # from here on a part is an object of its own, which a machine gets once
_PATH = type(Path())
_REGISTRY = threading.RLock()  # cloudpickle has one list of modules to send by value


@attrs.frozen
class Invocation:
    """A function with its arguments.

    `function` may be "module:function". With no `kwargs` it gets the trial's parameters.
    """

    function: Any
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] | None = None
    wants_error: bool = False  # the exception itself comes back
    parts: Sequence[object] = ()  # what may be large, and lies deeper than the arguments


@attrs.frozen
class Packed:
    call: dict[str, Any]
    needs_our_python: bool


def pack(invocation: Invocation, objects: Objects, environment: EnvironmentSettings) -> Packed:
    """A module that the machines cannot import is sent by value, if it can be."""
    with _REGISTRY:
        try:
            return _Packing(invocation, objects, environment, loose=not environment.cwd).packed()
        except Error:
            raise
        except Exception:
            pass
        try:
            return _Packing(invocation, objects, environment, loose=False).packed()
        except Error:
            raise
        except Exception as error:
            raise ConfigError(
                f"The function, or something that it uses, cannot be sent to a machine: {error}. "
                "Make such objects inside the function, or put the function in a module under "
                '`code` and pass it as "module:function".'
            ) from None


class _Packing:
    """One try at pickling an invocation, with its large parts stored apart."""

    def __init__(
        self,
        invocation: Invocation,
        objects: Objects,
        environment: EnvironmentSettings,
        *,
        loose: bool,
    ) -> None:
        self._invocation = invocation
        self._objects = objects
        self._code = environment.code
        self._loose = loose
        self._digests: dict[str, None] = {}
        self._stored: dict[int, tuple[object, tuple[Any, ...]]] = {}  # by id, and kept alive
        self._seen_modules: set[str] = set()
        self._undo = contextlib.ExitStack()
        self._has_code = False

    def packed(self) -> Packed:
        invocation = self._invocation
        function, args, kwargs = whole = invocation.function, invocation.args, invocation.kwargs
        with self._undo:
            if len(data := self._dumps(whole)) >= LARGE:
                self._set_apart([*invocation.parts, *args, *(kwargs or {}).values(), function])
                data = self._dumps(whole)
        header = {"path": _import_path(self._code), "wants_error": invocation.wants_error}
        digest = self._add(pickle.dumps((header, data), PROTOCOL))
        call = {"function": digest, "objects": list(self._digests)}
        return Packed(call, self._has_code or not isinstance(function, str))

    def _set_apart(self, parts: Iterable[object]) -> None:
        for part in parts:
            if isinstance(part, functools.partial):
                self._set_apart([*part.args, *part.keywords.values()])
            if id(part) not in self._stored and len(data := self._dumps(part)) >= LARGE:
                # The number keeps equal parts apart on the machine: either may be changed there.
                self._stored[id(part)] = part, ("part", self._add(data), len(self._stored))

    def _dumps(self, value: object) -> bytes:
        file = io.BytesIO()
        pickler = _Pickler(file, PROTOCOL)
        pickler.packing = self
        pickler.dump(value)
        return file.getvalue()

    def _add(self, data: Any) -> str:
        digest = self._objects.add(data)
        self._digests[digest] = None
        return digest

    def reference(self, value: Any) -> tuple[Any, ...] | None:
        """Sees each object before it is pickled."""
        kind = type(value)
        if kind is float or kind is int:
            return None
        if stored := self._stored.get(id(value)):
            return stored[1]
        if kind is pickle.PickleBuffer and (raw := value.raw()).nbytes >= LARGE:
            return "bytes" if raw.readonly else "bytearray", self._add(raw)
        if (kind is bytes or kind is str) and len(value) >= LARGE:
            data = value if kind is bytes else value.encode("utf-8", "surrogatepass")
            return kind.__name__, self._add(data)
        if kind is types.CodeType:
            self._has_code = True
        elif kind is types.ModuleType:
            self._consider(value.__name__)
        elif kind is types.FunctionType or issubclass(kind, type):
            self._consider(value.__module__)
        return None

    def _consider(self, name: str) -> None:
        if self._loose and name not in self._seen_modules:
            self._seen_modules.add(name)
            module = sys.modules.get(name)
            taken = cloudpickle.list_registry_pickle_by_value()
            if module and name not in taken and self._is_loose(module):
                cloudpickle.register_pickle_by_value(module)
                self._undo.callback(cloudpickle.unregister_pickle_by_value, module)

    def _is_loose(self, module: types.ModuleType) -> bool:
        """Lone files and the function's own package. Other checkouts may be installed there."""
        invocation, package = self._invocation, module.__name__.partition(".")[0]
        file = getattr(module, "__file__", None)
        if not file or not file.endswith(".py") or package == "remotetrial":
            return False
        if _is_installed(file) or (self._code and _inside(file, self._code)):
            return False
        heads = (
            getattr(each, "func", each)
            for each in (invocation.function, *invocation.parts)
            if callable(each)
        )
        own = (str(getattr(each, "__module__", "")).partition(".")[0] for each in heads)
        return not module.__package__ or package in own


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    packing: _Packing

    def persistent_id(self, value: object) -> tuple[Any, ...] | None:
        return self.packing.reference(value)

    def reducer_override(self, value: object) -> Any:
        if value is os.environ:  # after `from os import environ`, a copy of ours would travel
            return getattr, (os, "environ")
        if native := _as_the_machines_own(value):
            return native
        if type(value) is not types.CodeType:
            return super().reducer_override(value)
        # cloudpickle drops the name of a function's file, which a traceback needs.
        make, fields = self.dispatch_table[types.CodeType](value)
        return make, tuple(
            value.co_filename if isinstance(each, str) and each == "<dynamic-code>" else each
            for each in fields
        )


def _as_the_machines_own(value: object) -> tuple[Any, ...] | None:
    """Paths, `os.path` and the functions of `os` would be pickled under this system's names."""
    if type(value) is _PATH:
        return Path, (value.as_posix(),)
    if value is os.path:
        return getattr, (os, "path")
    if isinstance(value, types.FunctionType | types.BuiltinFunctionType):
        for module in (os, os.path):
            if name := _names_in(module).get(id(value)):
                return getattr, (module, name)
    return None


@functools.cache
def _names_in(module: types.ModuleType) -> dict[int, str]:
    """Of its functions that come from a module of this system, by their ids."""
    return {
        id(item): name
        for name, item in vars(module).items()
        if name in module.__all__ and getattr(item, "__module__", None) in ("nt", "ntpath")
    }


def _is_installed(path: str) -> bool:
    in_site = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return in_site or os.path.normcase(path).startswith(_standard_library())


@functools.cache
def _standard_library() -> str:
    return os.path.normcase(sysconfig.get_path("stdlib") + os.sep)


def _inside(path: str, folder: Path) -> str | None:
    """That path from `folder`, if it lies there."""
    real, root = Path(os.path.realpath(path)), os.path.realpath(folder)
    return real.relative_to(root).as_posix() if real.is_relative_to(root) else None


def _import_path(code: Path | None) -> list[str]:
    """The folders under `code` that this program imports from, such as its script's."""
    if code is None:
        return []
    found = (_inside(entry, code) for entry in sys.path if not _is_installed(f"{entry}{os.sep}"))
    return [each for each in dict.fromkeys(found) if each and each != "."]
