"""Where a run's files are, and who may write them."""

from __future__ import annotations

import contextlib
import functools
import os
from pathlib import Path
from typing import TextIO

from .. import system
from ..errors import ConfigError, RunError
from ..runner.wire import QUEUE
from .lock import RunLock

JOURNAL = "journal.sqlite"
_ENDINGS = ("", "-wal", "-shm", "-journal")  # of the names of SQLite's files
LOG = "dispatcher.log"  # of a run in the background
OWN_NAMES = (
    "trials",
    "objects",
    "inbox",
    "lock",
    "simulated",
    "on_end.status",
)  # besides the journal's files


def runs_home() -> Path:
    return Path.home() / ".remotetrial" / "runs"


def listed_run(run_id: str | os.PathLike[str]) -> Path:
    """Where the home of all runs has this one, or leads to it."""
    return system.follow(runs_home() / run_id)


def listed_ids() -> list[str]:
    return [each.name for each in runs_home().glob("[!.]*") if _has_journal(system.follow(each))]


def _has_journal(path: Path) -> bool:
    return os.path.isfile(path / JOURNAL)


def sqlite_uri(path: Path) -> str:
    """SQLite takes no server's name in a URI, so a Windows share's goes into the path."""
    uri = path.absolute().as_uri()
    return uri if uri.startswith("file:///") else uri.replace("//", "////", 1)


def new_run_id() -> str:
    """Eight characters, the first a letter so that no reader takes the id for a number."""
    letters = "abcdefghjkmnpqrstuvwxyz"
    first, *rest = os.urandom(8)
    return letters[first % 23] + "".join((letters + "23456789")[byte % 31] for byte in rest)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / JOURNAL
        self.trials = path / "trials"
        self.objects = path / "objects"
        self.inbox = path / "inbox"
        self.hook = path / "on_end.status"  # locked while `on_end` runs, and then says if it failed
        self.lock = RunLock(path / "lock")

    @classmethod
    def create(
        cls, run_id: str, path: str | os.PathLike[str] | None = None, *, was_ours: bool = False
    ) -> RunFolder:
        """Makes the folder. One made elsewhere is linked from the home of all runs."""
        listed = runs_home() / run_id
        folder = cls(listed if path is None else Path(path).expanduser().resolve())
        if os.path.exists(folder.journal):
            raise ConfigError(
                f"{folder.path} already holds a run. Carry on with "
                f"`remotetrial resume {folder.path}`, or choose another folder."
            )
        taken = [name for name in OWN_NAMES if os.path.lexists(folder.path / name)]
        if taken and not was_ours:
            raise ConfigError(
                f"{folder.path} has its own `{taken[0]}`, a name that a run needs for itself. "
                "Choose a new or an empty folder."
            )
        try:
            folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.inbox.mkdir(0o700, exist_ok=True)
            (folder.path / "lock").touch(0o600)  # before NFS can remember that there is none
        except OSError as error:
            raise RunError(
                f"Cannot make the run's folder {folder.path}: {error.strerror}. Choose another."
            ) from None
        folder.list_as(run_id)
        return folder

    @classmethod
    def find(cls, run: str | os.PathLike[str] | None = None) -> RunFolder:
        """The run with this id or folder; by default the one started or resumed last."""
        if run is None:
            if not (runs := cls.all()):
                raise ConfigError("There is no run yet. Start one with `remotetrial run CONFIG`.")
            return runs[-1]
        for path in (Path(run).expanduser(), listed_run(run)):
            if _has_journal(path):
                return cls(path.resolve())
        raise ConfigError(
            f"{os.fspath(run)!r} is neither a run's id, its name nor its folder. "
            "`remotetrial ls` lists runs."
        )

    @classmethod
    def all(cls) -> list[RunFolder]:
        """Oldest first."""
        paths = {listed_run(each).resolve() for each in listed_ids()}
        return sorted(map(cls, paths), key=cls._last_opened)

    def discard(self, run_id: str) -> None:
        """Removes the journal, so that the folder can take a new run."""
        try:
            system.patiently(self.journal.unlink, True)
        except OSError as error:
            raise RunError(
                f"Cannot remove {self.journal}: {error.strerror}. Does a program have it open?"
            ) from None
        for path in (*(self.path / (JOURNAL + end) for end in _ENDINGS), runs_home() / run_id):
            with contextlib.suppress(OSError):
                path.unlink()

    def remove(self) -> None:
        """Call it after `discard`, without the lock. A user's other files in the folder stay."""
        import shutil

        for path in (self.path / name for name in OWN_NAMES):
            if path.is_dir() and not path.is_symlink():
                system.patiently(shutil.rmtree, path)
            else:
                system.patiently(path.unlink, True)
        if set(os.listdir(self.path)) <= {LOG}:
            system.patiently(shutil.rmtree, self.path)

    def open_log(self) -> TextIO:
        private = functools.partial(os.open, mode=0o600)
        return open(self.path / LOG, "a", encoding="utf-8", opener=private)

    def list_as(self, run_id: str) -> None:
        """Lets its id and `ls` find it, also after it was moved."""
        if run_id.startswith(QUEUE):  # users see its jobs instead
            return
        listed = runs_home() / run_id
        with contextlib.suppress(OSError):  # the run still works, by its path
            if listed_run(run_id).resolve() != self.path.resolve():
                listed.parent.mkdir(parents=True, exist_ok=True)
                listed.unlink(missing_ok=True)
                system.link(listed, self.path.resolve())

    def check_in_place(self) -> None:
        if not self.journal.exists() and not self.inbox.exists():
            raise RunError(
                f"The run's folder {self.path} was moved or removed. Trials that are running carry "
                "on. If it was moved, give its new path to `remotetrial resume`."
            )

    def _last_opened(self) -> float:
        try:
            return self.lock.opened()
        except OSError:
            return self.journal.stat().st_mtime

    def trial(self, number: int) -> Path:
        path = self.trials / str(number)
        return path if number else system.follow(path)  # a queued job's is in its queue's folder

    def stream(self, number: int, name: str, rank: int = 0) -> Path:
        """The file of a rank's `stdout` or `stderr`, or of a function's `result`."""
        name = f"{name}.rank{rank}" if rank else name
        return self.trial(number) / ("result.pickle" if name == "result" else f"{name}.log")

    def earlier_logs(self, number: int) -> list[Path]:
        """The first rank's logs of the attempts before a trial's last."""
        return sorted(self.trial(number).glob("std???.attempt*[0-9].log"))

    def log_tail(self, number: int, lines: int = 20, rank: int = 0) -> str:
        """The last lines of a trial's standard error or, without any, of its output."""
        for name in ("stderr", "stdout"):
            if text := tail(self.stream(number, name, rank), lines):
                return text
        return ""

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Makes the caller this run's only dispatcher."""
        return self.lock.held()

    def is_live(self) -> bool:
        return self.lock.is_held()

    def in_shell(self) -> TextIO:
        """Until the file is closed, a job's folder on its machine belongs to one `shell`."""
        self.inbox.mkdir(0o700, exist_ok=True)
        note = (self.inbox / "shell").open("w")
        try:
            system.lock(note.fileno())
        except BlockingIOError:
            note.close()
            raise RunError("A `shell` is open in this job's folder. `exit` it first.") from None
        return note

    def check_no_shell(self) -> None:
        if (self.inbox / "shell").exists():
            self.in_shell().close()

    def hook_failure(self) -> str | None:
        """Empty if `on_end` has not failed, and None while it runs."""
        try:
            with self.hook.open(encoding="utf-8") as note:
                system.lock(note.fileno(), shared=True)
                return note.read()
        except OSError as error:
            return None if isinstance(error, BlockingIOError) else ""


def tail(path: Path, lines: int) -> str:
    """A log's last lines as a terminal would leave them: `\\r` starts a line again."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 16384))
            text = file.read(16384).decode(errors="replace")
    except OSError:
        return ""
    shown = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
    return "\n".join([line for line in shown if line][-lines:])
