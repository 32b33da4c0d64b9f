"""Turns a fork of a warm interpreter into what `python ARGUMENTS` would have been."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import types
from collections.abc import Iterable, Mapping

from .. import children
from ..shell import python_entry
from .early_reads import EarlyReads
from .launching import Launcher

_CAUGHT = (signal.SIGTERM, signal.SIGCHLD, signal.SIGUSR1, signal.SIGHUP, signal.SIGINT)
_READ_AT_START = ("PYTHON", "LD_", "DYLD_")  # by the interpreter, or by the loader before it
_FILE = io.IOBase.__mro__[1]  # which the built-in files derive from, and not merely register with


class Origin:
    """What the preloaded modules have set up, noted before any keeper changes it."""

    def __init__(self, variables: dict[str, str], fds: set[int], reads: EarlyReads) -> None:
        self.variables = variables  # as they were before the imports
        self.reads = reads
        self.fds = {0, 1, 2} | fds
        self.handlers = {number: signal.getsignal(number) for number in _CAUGHT}
        self.files = _files()
        _flush(self.files)  # or each trial would write it again
        _keep_torch_operators_at_exit()


def _keep_torch_operators_at_exit() -> None:
    """At exit torch unregisters its operators, which only frees memory and takes a fork 40 ms."""
    if "torch" in sys.modules and "weakref" in sys.modules:
        for finalizer in list(getattr(sys.modules["weakref"].finalize, "_registry", ())):
            _, callback, *_ = finalizer.peek() or (None, None)
            if getattr(callback, "__module__", None) == "torch.library":
                finalizer.atexit = False


class ForkLauncher(Launcher):
    def __init__(self, is_subreaper: bool, origin: Origin) -> None:
        super().__init__(is_subreaper)
        self._origin = origin

    def start(
        self, path: str, argv: list[str], env: Mapping[str, str], fds: Mapping[int, int]
    ) -> int:
        # The groups of one pool share the warm interpreter, and each has its own `env`.
        differing = {name for name, _ in env.items() ^ self._origin.variables.items()}
        target = python_entry(argv)
        if (
            target is None
            or not (target[0] == "-m" or os.path.exists(target[0]))
            or any(name.startswith(_READ_AT_START) for name in differing)
            or not differing.isdisjoint(self._origin.reads.readers)
        ):
            return super().start(path, argv, env, fds)
        # Until the fork has its own handlers, a TERM meant for it would reach the keeper's.
        signal.pthread_sigmask(signal.SIG_BLOCK, _CAUGHT)
        try:
            changes = {name: env.get(name) for name in differing}
            return children.fork(lambda: self._become(argv, changes, fds), None)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _CAUGHT)

    def _become(
        self, argv: list[str], changes: Mapping[str, str | None], fds: Mapping[int, int]
    ) -> None:
        status = 1
        try:
            self._leave_keeper(fds)
            for name, value in changes.items():
                if value is not None:
                    os.environ[name] = value
                elif name != "LC_CTYPE":  # Python sets it by itself in the C locale
                    os.environ.pop(name, None)
            if hasattr(sys, "orig_argv"):
                vars(sys)["orig_argv"] = argv
            _refresh_libraries()
            self._origin.reads.warn_of_changes()
            preloaded = set(sys.modules) - {"__main__"}
            status = _run(argv[2:] if argv[1] == "-u" else argv[1:])
            _shut_down(preloaded, self._origin.files)
            if status < 0:
                signal.signal(-status, signal.SIG_DFL)
                os.kill(os.getpid(), -status)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(status)

    def _leave_keeper(self, fds: Mapping[int, int]) -> None:
        os.setpgid(0, 0)
        for its, ours in fds.items():
            os.dup2(ours, its)
        for fd in set(children.open_fds()) - self._origin.fds:
            with contextlib.suppress(OSError):
                if not os.get_inheritable(fd):  # as `exec` would; the leases stay
                    os.close(fd)
        for number, handler in self._origin.handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _CAUGHT)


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
    """Gives the exit status, or the negated signal to die of."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__builtins__"] = sys.modules["builtins"]
    path = os.path.abspath(words[0]) if sys.hexversion >= 0x3090000 else words[0]
    try:
        if words[0] == "-m":
            _enter(["-m", *words[2:]], os.getcwd())
            _run_module(words[1], alter_argv=True)
        elif os.path.isdir(words[0]):
            _enter(words, path, even_if_unsafe=True)
            _run_module("__main__", alter_argv=False)
        else:
            main.__file__ = path
            _enter(words, os.path.dirname(os.path.realpath(path)))
            with open(path, "rb") as script:
                code = compile(script.read(), path, "exec", dont_inherit=True)
            exec(code, vars(main))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _enter(argv: list[str], folder: str, *, even_if_unsafe: bool = False) -> None:
    sys.argv[:] = argv
    with contextlib.suppress(ValueError):
        sys.path.remove("")  # the warm interpreter's own first entry
    if even_if_unsafe or not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, folder)


def _run_module(name: str, *, alter_argv: bool) -> None:
    import runpy

    vars(runpy)["_run_module_as_main"](name, alter_argv)  # what the interpreter itself calls


def _shut_down(preloaded: set[str], preloaded_files: list[io.IOBase]) -> None:
    """What a normal exit does for the script, without tearing down the preloaded modules."""
    if "threading" in sys.modules:
        vars(sys.modules["threading"])["_shutdown"]()
    atexit._run_exitfuncs()
    files = _files()  # held, since a collection might close a file before its buffer
    for name in set(sys.modules) - preloaded:
        del sys.modules[name]
    gc.collect()
    _flush([*files, *preloaded_files])
    if "ctypes" in sys.modules:
        sys.modules["ctypes"].CDLL(None).fflush(None)
    for file in files:
        with contextlib.suppress(Exception):
            if file.writable():
                file.close()  # a compressed file is whole only now


def _files() -> list[io.IOBase]:
    """Those made since the last `gc.freeze`, each before any that it may write into."""
    found = [each for each in gc.get_objects() if issubclass(type(each), _FILE)]
    depths = {"TextIOWrapper": 0, "BufferedWriter": 2, "BufferedRandom": 2, "FileIO": 3}
    return sorted(found, key=lambda file: depths.get(type(file).__name__, 1))


def _flush(files: Iterable[io.IOBase]) -> None:
    for file in files:
        with contextlib.suppress(Exception):
            file.flush()
