"""Checks on the disk of `work_dir`: that it answers, has room, and is this copy of the run's."""

from __future__ import annotations

import contextlib
import errno
import os
import signal

from . import children, files
from .children import Failure
from .layout import Layout, make_private, remove_tree
from .loop import Loop
from .wire import LEAST_FREE, QUEUE

_PATIENCE = 10.0
_PROBE = bytes(64 << 10)


def make_run(layout: Layout) -> None:
    """Makes the run's folder, private. `gc` removes no object that is newer than `created`."""
    try:
        make_private(layout.run)
        with contextlib.suppress(PermissionError):  # some network disks have no modes
            os.chmod(layout.run, 0o700)  # after a removal, a trial may have made it again
        os.close(os.open(f"{layout.run}/created", os.O_WRONLY | os.O_CREAT, 0o600))
    except OSError as error:
        raise cannot_write(layout, error) from None


def identity(layout: Layout) -> str:
    """A random name that stays with the run's folder. Making a link is atomic, on NFS too."""
    path = f"{layout.run}/disk"
    with contextlib.suppress(FileExistsError):
        os.symlink(os.urandom(8).hex(), path)
    return os.readlink(path)


def leave(layout: Layout) -> None:
    """For a runner that ends. A queue keeps nothing here once no machine has an attempt of it."""
    with contextlib.suppress(OSError):
        os.rmdir(layout.attempts)
    is_queue = os.path.basename(layout.run).startswith(QUEUE)
    if is_queue and not files.names(f"{layout.run}/attempts"):
        remove_tree(layout.run)


def cannot_write(layout: Layout, error: OSError) -> Failure:
    return Failure(
        f"cannot write in {layout.work_dir}: {error.strerror}. "
        "Make room there, or set `work_dir` to another folder",
        "missing" if error.errno == errno.ENOENT else Failure.of(error).code,
    )


def is_full(folder: str) -> bool:
    """A quota does not show in the free space, and NFS refuses a write only as its file closes."""
    probe = f"{folder}/probe-{os.getpid()}"
    try:
        if files.free_bytes(folder) < LEAST_FREE:
            return True
        with open(probe, "wb") as file:
            file.write(_PROBE)
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(probe)
    return False


def claim(layout: Layout, lineage: list[str]) -> None:
    """Marks the run's files here as this dispatcher's. Raises if the disk hangs.

    It also raises if their last mark is not in `lineage`, and so is that of a copy of the run.
    """
    loop = Loop()
    results: list[Failure | None] = []
    child = children.offload(loop, lambda: _claim(layout, lineage), results.append)
    hung = Failure(f"the disk of {layout.work_dir} does not answer.", "hung")
    loop.call_later(_PATIENCE, lambda: results.append(hung))
    while not results:
        loop.run_once()
    if results[0] is hung:
        os.kill(child, signal.SIGKILL)
    if results[0]:
        raise results[0]


def _claim(layout: Layout, lineage: list[str]) -> None:
    path, last = f"{layout.run}/dispatcher", ""
    with contextlib.suppress(OSError):
        last = files.read(path, 0).decode(errors="replace")
    if last and last not in lineage:
        raise Failure(
            "another copy of this run's folder has been resumed on it, and the two would mix their "
            f"results. Use that copy. Or stop it, delete {layout.run} there, and resume this one."
        )
    with contextlib.suppress(OSError, Failure):  # a later step says why it cannot be written
        make_run(layout)
        with open(draft := f"{path}.{os.urandom(4).hex()}", "w") as file:
            file.write(lineage[-1])
        os.rename(draft, path)
