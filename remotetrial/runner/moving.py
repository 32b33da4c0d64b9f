"""The two ends of an output folder's move between machines. It arrives whole or not at all.

Its files gather by digest in `.incoming`, beside its place, so a move that was cut goes on there.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import stat

from . import files
from .children import Failure
from .environment import job_folder
from .environment.store import Store
from .layout import make_private, remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Packed


def pack(folder: str) -> Packed:
    job_folder.settle(folder, owner=None)
    packed: Packed = []
    for name, about in files.tree(folder):
        path, mode = f"{folder}/{name}", about.st_mode & 0o777
        if stat.S_ISLNK(about.st_mode):
            packed.append((name, "link", 0, job_folder.link_target(path, folder), []))
        elif stat.S_ISDIR(about.st_mode):
            os.listdir(f"{path}/.")  # it raises for one whose files `tree` passes over
            packed.append((name, "folder", mode, "", []))
        elif stat.S_ISREG(about.st_mode):
            packed.append((name, "file", mode, digest_of(path), files.version_of(about)))
    if not packed:
        raise Failure(f"{folder} is empty or gone")
    return packed


def digest_of(path: str) -> str:
    found = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            found.update(chunk)
    return found.hexdigest()


def stage(folder: str, store: Store, digests: list[str]) -> list[str]:
    """Gives those that are still to be sent."""
    parent, name = os.path.split(folder)
    for each in files.names(parent):
        if each.startswith(f"{name}.draft-"):
            discard(f"{parent}/{each}")  # an `unpack` of an earlier link may still be at work
    make_private(store.folder)
    wanted = set(digests)
    for each in files.names(store.folder):
        if each.partition(".")[0] not in wanted:
            os.unlink(f"{store.folder}/{each}")
    return store.missing(digests)


def unpack(folder: str, store: Store, packed: Packed) -> None:
    store.confirm([content for _, kind, _, content, _ in packed if kind == "file"])
    os.rename(store.folder, draft := f"{folder}.draft-{os.urandom(4).hex()}")
    os.mkdir(root := f"{draft}/folder")
    placed: dict[str, str] = {}  # by digest
    # Links come last, so that nothing is written through one.
    for name, kind, mode, content, version in sorted(packed, key=lambda each: each[1] == "link"):
        path = f"{root}/{name}"
        if kind == "link":
            os.symlink(content, path)
        elif kind == "folder":
            os.mkdir(path, mode | 0o700)
        else:
            if placed.setdefault(content, path) == path:
                os.rename(f"{draft}/{content}", path)
            else:
                shutil.copyfile(placed[content], path)
            with open(path, "rb") as file:
                os.fsync(file.fileno())  # the other machine is about to delete its copy
            os.chmod(path, mode | 0o400)
            os.utime(path, ns=(version[2], version[2]))  # scripts pick the latest checkpoint by it
    job_folder.settle(folder, owner=None)
    if os.path.lexists(folder):  # from an earlier stay of the trial here
        os.rename(folder, f"{draft}/older")
    os.rename(root, folder)
    remove_tree(draft)


def discard(folder: str) -> None:
    """Its name goes first, so that nobody finds half of it."""
    if os.path.lexists(folder):
        os.rename(folder, gone := f"{folder}.gone-{os.urandom(4).hex()}")
        remove_tree(gone)
