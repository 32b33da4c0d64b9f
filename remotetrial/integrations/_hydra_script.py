"""Describes a Hydra app's script, so that each job can run its top level on the machine.

The task itself travels pickled, with the globals that it uses as they are here. What the top
level did to the process, such as seeding, does not travel, so `inside.hydra_script` does it again.
"""

from __future__ import annotations

import ast
import inspect
import linecache
import multiprocessing  # noqa: F401  # makes `__mp_main__`, which a job's result may name, known
import os
import re
import sys
import sysconfig
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..inside.hydra_script import run_top_level

# A global that is computed from one of these is right only on the computer that computed it.
_LOCAL_FACTS = {"__file__", "is_available", "device_count"}
_CHANGES_THE_PROCESS = re.compile(r"seed\w*\(|environ(\[.*\] = |\.update|\.setdefault)|load_dotenv")
_ADDING_METHODS = ("add", "append", "extend", "insert", "update")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class TopLevel:
    """The top level of a Hydra app's script, for a job to run.

    Unpickling it runs the top level, and gives the machine's own values for local globals.
    `code` is the folder that a job's working folder stands for.
    """

    def __init__(self, task: Callable[..., Any], code: Path, warn: Callable[[str], None]) -> None:
        function = inspect.unwrap(getattr(task, "func", task))
        names = getattr(function, "__globals__", vars(sys.modules["__main__"]))
        home = names.get("__name__", "__main__")
        script = _script(names if home == "__main__" else vars(sys.modules["__main__"]), code)
        if script and home != "__main__" and _is_a_tool(script["path"]):
            script = None
        if script:
            _warn_of_guarded_lines(script["source"], script["path"], warn)
        self._arguments = script, home, _local_names(_source(names))
        # Functions of one module that are pickled together share their globals. Through this one,
        # a job reaches those of the module's other functions, such as its resolvers.
        self.anchor = types.FunctionType((lambda: None).__code__, names)

    def __reduce__(self) -> tuple[Any, ...]:
        return run_top_level, self._arguments


def _source(names: dict[str, Any]) -> str:
    """A module's text. It is empty for `python -c` and a notebook, which have no file."""
    return "".join(linecache.getlines(names.get("__file__") or "", names))


def _script(names: dict[str, Any], code: Path) -> dict[str, Any] | None:
    if not (source := _source(names)):
        return None
    path, root = Path(names["__file__"]).resolve(), code.resolve()
    name = getattr(names.get("__spec__"), "name", None)
    return {
        "source": source,
        "path": str(path),
        "in_copy": path.relative_to(root).as_posix() if path.is_relative_to(root) else None,
        "name": name,
        "arguments": _typed_arguments(name),
    }


def _is_a_tool(path: str) -> bool:
    """Whether an installed program, such as a debugger or pytest, started the app."""
    folders = (Path(sysconfig.get_path(each)).resolve() for each in ("stdlib", "scripts"))
    return "site-packages" in Path(path).parts or any(map(Path(path).is_relative_to, folders))


def _typed_arguments(module: str | None) -> list[str]:
    """The script may have taken its own options out of `sys.argv` by now."""
    for at, word in enumerate(sys.orig_argv[1:], 1):
        if word in (sys.argv[0], module) or f"{word}.__main__" == module:
            return sys.orig_argv[at + 1 :]
    return sys.argv[1:]


def _statements(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except SyntaxError:  # the file is being edited
        return []


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__name__" in _used([statement.test])


def _used(nodes: Iterable[ast.AST]) -> set[str]:
    found = [each for node in nodes for each in ast.walk(node)]
    names = {each.id for each in found if isinstance(each, ast.Name)}
    return names | {each.attr for each in found if isinstance(each, ast.Attribute)}


def _assigned(statement: ast.stmt) -> set[str]:
    names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


def _changed_in_place(statement: ast.stmt) -> set[str]:
    """As by `table[key] = 1`, `options.fast = True` or `paths.append(...)`."""
    return _used(
        each.value
        for each in ast.walk(statement)
        if isinstance(each, ast.Attribute | ast.Subscript)
        and (isinstance(each.ctx, ast.Store) or getattr(each, "attr", "") in _ADDING_METHODS)
    )


def _local_names(source: str) -> list[str]:
    """The globals that the top level computes from the script's place or the GPUs present."""
    local, set_later = {"__file__"}, set()
    for statement in _statements(source):
        if _is_main_guard(statement):
            set_later |= _assigned(statement) | _changed_in_place(statement)
        elif isinstance(statement, _DEFINITIONS):
            declared = (each for each in ast.walk(statement) if isinstance(each, ast.Global))
            set_later |= {name for each in declared for name in each.names}
        elif _used([statement]) & (local | _LOCAL_FACTS):
            local |= _assigned(statement)
    return sorted(local - set_later)


def _warn_of_guarded_lines(source: str, path: str, warn: Callable[[str], None]) -> None:
    for guard in filter(_is_main_guard, _statements(source)):
        for line in ast.walk(guard):
            if not isinstance(line, ast.Expr | ast.Assign):
                continue
            if _CHANGES_THE_PROCESS.search(ast.unparse(line)):
                warn(
                    f"{os.path.basename(path)}:{line.lineno}: lines under the main guard run only "
                    "on this computer. If the jobs need this one, move it above the guard."
                )
                return
