"""Turns a fork of a warm interpreter into what `python ARGUMENTS` would have been."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import re
import signal
import sys
import types
from collections.abc import Mapping, Sequence

from . import children
from .supervisor import Launcher

_CAUGHT = (signal.SIGTERM, signal.SIGCHLD, signal.SIGUSR1, signal.SIGHUP, signal.SIGINT)


def is_forkable(argv: Sequence[str]) -> bool:
    """Whether this is `python script.py ...` or `python -m module ...`, with `-u` at most."""
    if not argv or not re.fullmatch(r"python[0-9.]*", os.path.basename(argv[0])):
        return False
    words = argv[2:] if argv[1:2] == ["-u"] else argv[1:]
    return bool(words) and (len(words) > 1 if words[0] == "-m" else not words[0].startswith("-"))


class ForkLauncher(Launcher):
    def __init__(self, is_subreaper: bool, inherited: set[int]) -> None:
        super().__init__(is_subreaper)
        self._inherited = inherited  # opened by the preloaded modules, which may use them

    def start(
        self, path: str, argv: list[str], env: Mapping[str, str], fds: Mapping[int, int]
    ) -> int:
        if not is_forkable(argv):
            return super().start(path, argv, env, fds)
        # Until the fork has its own handlers, a TERM meant for it would reach the keeper's.
        signal.pthread_sigmask(signal.SIG_BLOCK, _CAUGHT)
        try:
            return children.fork(lambda: self._become(argv, env, fds), None)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _CAUGHT)

    def _become(self, argv: list[str], env: Mapping[str, str], fds: Mapping[int, int]) -> None:
        status = 1
        try:
            os.setpgid(0, 0)
            for its, ours in fds.items():
                os.dup2(ours, its)
            for fd in set(children.open_fds()) - self._inherited:
                with contextlib.suppress(OSError):
                    if not os.get_inheritable(fd):  # as `exec` would; the leases stay
                        os.close(fd)
            for number in _CAUGHT:
                signal.signal(number, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _CAUGHT)
            os.environ.update({k: v for k, v in env.items() if os.environ.get(k) != v})
            _refresh_libraries()
            status = _run(argv[2:] if argv[1] == "-u" else argv[1:])
            _shut_down()
        finally:
            os._exit(status)


def _refresh_libraries() -> None:
    """Forks would all draw the same random numbers. Python reseeds `random` by itself."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        torch = sys.modules["torch"]
        torch.default_generator.seed()
        if os.environ.get("OMP_NUM_THREADS", "").isdigit():
            torch.set_num_threads(max(1, int(os.environ["OMP_NUM_THREADS"])))


def _run(words: list[str]) -> int:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__builtins__"] = sys.modules["builtins"]
    try:
        if words[0] == "-m":
            sys.argv, sys.path[0] = ["-m", *words[2:]], os.getcwd()
            _run_module(words[1], alter_argv=True)
        elif os.path.isdir(words[0]):
            sys.argv, sys.path[0] = words, os.path.abspath(words[0])
            _run_module("__main__", alter_argv=False)
        else:
            path = main.__file__ = os.path.abspath(words[0])
            sys.argv, sys.path[0] = words, os.path.dirname(os.path.realpath(path))
            if not os.path.isfile(path):
                print(f"python: can't open file {path!r}: No such file", file=sys.stderr)
                return 2
            with open(path, "rb") as script:
                code = compile(script.read(), path, "exec", dont_inherit=True)
            exec(code, vars(main))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        trace = error.__traceback__.tb_next if error.__traceback__ else None
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0


def _run_module(name: str, *, alter_argv: bool) -> None:
    import runpy

    vars(runpy)["_run_module_as_main"](name, alter_argv)  # what the interpreter itself calls


def _shut_down() -> None:
    """What a normal exit does for the script, without tearing down the preloaded modules."""
    if "threading" in sys.modules:
        vars(sys.modules["threading"])["_shutdown"]()
    atexit._run_exitfuncs()
    vars(sys.modules["__main__"]).clear()  # closes the files that it left open
    gc.collect()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    if "ctypes" in sys.modules:
        sys.modules["ctypes"].CDLL(None).fflush(None)
