"""Names under `work_dir`. It may be one disk seen by every machine, so each has its own names."""

from __future__ import annotations

import contextlib
import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Attach, State


def on_machine(path: str, home: str) -> str:
    """A path from the config as this machine reads it: relative ones start at the home folder."""
    return os.path.normpath(os.path.join(home, os.path.expandvars(os.path.expanduser(path))))


def search_path(path: str | None, home: str, rest: str | None = None) -> str:
    """A machine's `path` as this machine reads it, before the folders of `rest`."""
    first = [on_machine(each, home) for each in (path or "").split(":") if each]
    return ":".join(filter(None, [*first, rest]))


class Layout:
    def __init__(self, work_dir: str, run: str, place: str, outer: str | None = None) -> None:
        self.work_dir = work_dir
        self.kept = f"{outer or work_dir}/kept"
        self.objects = f"{work_dir}/objects"
        self.libraries = f"{work_dir}/libraries"
        self.runs = f"{work_dir}/runs"
        self.run = f"{self.runs}/{run}"
        self.attempts = f"{self.run}/attempts/{place}"
        self._place = place
        self.jobs: dict[str, str] = {}  # by trial of a queue: the run whose trial 0 it is

    @classmethod
    def of(cls, call: Attach, home: str) -> Layout:
        outer = on_machine(call.get("outer_dir", call["work_dir"]), home)
        return cls(on_machine(call["work_dir"], home), call["run"], call["place"], outer)

    def attempt(self, key: str) -> str:
        """An attempt's files are this, a dot, and `state` or a stream's name."""
        return f"{self.attempts}/{key}"

    def code(self, environment: str) -> str:
        return f"{self.run}/code/{self._place}-{environment}"

    def packages(self, environment: str) -> str:
        return f"{self.run}/packages/{self._place}-{environment}"

    def output(self, trial: int | str) -> str:
        job = self.jobs.get(str(trial))
        return f"{self.runs}/{job}/trials/0" if job else f"{self.run}/trials/{trial}"

    def signal(self, signal_id: str) -> str:
        return f"{self.run}/signals/{signal_id}"


def append_state(attempt: str, record: State, *, durable: bool = False) -> None:
    """The runner notes who keeps an attempt before it starts, and the keeper how it ended."""
    fd = os.open(attempt + ".state", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        line = json.dumps(record).encode() + b"\n"
        while line:
            line = line[os.write(fd, line) :]
        if durable:
            os.fsync(fd)
    finally:
        os.close(fd)


def read_state(attempt: str) -> State:
    """Empty for an attempt that never started. A line torn by a crash counts as absent."""
    state: State = {}
    with contextlib.suppress(OSError, ValueError), open(attempt + ".state", "rb") as file:
        for line in file:
            state.update(json.loads(line))
    return state


def make_folder(path: str) -> None:
    """One system call in the usual case."""
    try:
        os.mkdir(path)
    except FileExistsError:
        pass
    except FileNotFoundError:
        make_private(path)


def make_private(path: str) -> None:
    """Unlike `os.makedirs`, this keeps other users out of each folder that it makes."""
    if not os.path.isdir(path):
        make_private(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)


def remove_tree(path: str) -> None:
    """Removes what can be removed, read-only folders included."""
    try:
        os.rmdir(path)
    except FileNotFoundError:
        pass
    except OSError:
        import shutil

        for folder, inner, _ in os.walk(path):
            for each in (os.path.join(folder, name) for name in [".", *inner]):
                with contextlib.suppress(OSError):
                    if not os.path.islink(each):
                        os.chmod(each, 0o700)
        shutil.rmtree(path, ignore_errors=True)
