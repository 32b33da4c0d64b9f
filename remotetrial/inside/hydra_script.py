"""Runs the top level of a Hydra app's script in a job, for its seeds, variables and imports."""

from __future__ import annotations

import contextlib
import functools
import inspect
import linecache
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

FAILED = "The script's top level failed on the machine"
_NAME = "__mp_main__"  # multiprocessing's name for a script that is run again, which pickle knows

_is_running = False


class _EntryReached(BaseException):
    """A script with no main guard has called its app. `except Exception` must not catch this."""


def stop_at_entry() -> None:
    """Ends the top level, if one is being run."""
    if _is_running:
        raise _EntryReached


def run_top_level(script: dict[str, Any] | None, home: str, names: list[str]) -> dict[str, Any]:
    """Runs the script, and imports `home`, the task's module. Returns its values for `names`."""
    folder, module = os.getcwd(), ModuleType(_NAME)
    with _without_launching():
        if script:
            with _warning_on_failure():
                _run(module, **script)
        if home != "__main__":
            with _warning_on_failure():
                module = import_module(home)
    os.chdir(folder)  # it already stands for the folder that the script moved to
    return {name: vars(module)[name] for name in ("__name__", *names) if name in vars(module)}


def replace_globals(functions: list[Any], values: dict[str, Any]) -> None:
    """Gives pickled functions of the task's module the `values` that were computed here."""
    values = dict(values)
    home = values.pop("__name__").replace(_NAME, "__main__")
    for function in functions:
        names = getattr(inspect.unwrap(function), "__globals__", {})
        if names.get("__name__") == home:
            for name, value in values.items():
                # Where both computers see the same files, the copy may lack an ignored one.
                if _is_there(value) or not _is_there(names.get(name)):
                    names[name] = value


def _is_there(value: Any) -> bool:
    return isinstance(value, (str, os.PathLike)) and os.path.isabs(value) and os.path.exists(value)


def _run(
    module: ModuleType,
    source: str,
    path: str,
    in_copy: str | None,
    name: str | None,
    arguments: list[str],
) -> None:
    """`path` is the script's place on the user's computer, and `name` is from `python -m`."""
    if in_copy and os.path.exists(in_copy):
        path = os.path.abspath(in_copy)
    module.__file__ = path
    sys.argv = [path, *arguments]
    if name:
        module.__spec__ = ModuleSpec(name, None, origin=path)
        module.__package__ = name.rpartition(".")[0]
        if module.__package__:
            import_module(module.__package__)
    else:
        sys.path.insert(0, os.path.dirname(path))
    import_module("multiprocessing")  # it claims our module's name when it is first imported
    sys.modules[_NAME] = module
    if os.path.exists(path):  # a spawned worker runs the file of `__main__`
        sys.modules["__main__"] = module
    linecache.cache[path] = len(source), None, source.splitlines(True), path
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))


@contextlib.contextmanager
def _without_launching() -> Iterator[None]:
    """In the block, calling a function under `@hydra.main` ends the top level."""
    global _is_running
    hydra: Any = import_module("hydra")
    real_main = hydra.main

    def main(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        return lambda task: _stopping(real_main(*args, **kwargs)(task))

    hydra.main, _is_running = main, True
    try:
        yield
    finally:
        hydra.main, _is_running = real_main, False


def _stopping(app: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(app)
    def entry(*args: Any, **kwargs: Any) -> Any:
        stop_at_entry()
        return app(*args, **kwargs)

    return entry


@contextlib.contextmanager
def _warning_on_failure() -> Iterator[None]:
    """The task may not need what failed, such as a package that only the user's computer has."""
    try:
        yield
    except _EntryReached:
        pass
    except (Exception, SystemExit) as error:
        import traceback

        frames = traceback.extract_tb(error.__traceback__)
        theirs = [each for each in frames if each.name == "<module>"]
        place = f" at {os.path.basename(theirs[0].filename)}:{theirs[0].lineno}" if theirs else ""
        cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
        print(
            f"\n{FAILED}{place} ({cause}). The job runs without what the lines from there on "
            'would set. Make that line work there, or move it under `if __name__ == "__main__":`.',
            file=sys.stderr,
        )
