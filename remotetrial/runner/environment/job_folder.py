"""A job's folder. While it runs, that is its copy of the code. Afterwards it holds what it wrote.

Two names beside the folder say how far things are, so that a killed keeper loses nothing:
`.aside` holds earlier outputs until `setup` is over, and `.given` then lists what is not output.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
import time

from .. import files
from ..children import Failure
from ..layout import make_private, remove_tree

_COARSEST_CLOCK = 2.5  # seconds between two times that a disk can tell apart


def vacate(folder: str) -> None:
    """Makes way for a fresh copy."""
    settle(folder, owner=None)
    make_private(folder)
    os.rename(folder, folder + ".aside")


def hand_over(folder: str, owner: str) -> list[str]:
    """Notes what the job is given, and brings earlier outputs back. Gives their new names.

    One that differs from a given file of its name is renamed, or the code on record would not run.
    """
    given = {name: files.mark(about) for name, about in files.tree(folder)}
    with open(draft := folder + ".draft", "w") as file:
        json.dump({"owner": owner, "marks": given}, file)
    # A change within the same tick of the disk's clock would go unseen.
    newest = max((mark[-1] for mark in given.values() if mark), default=0)
    deadline = time.monotonic() + _COARSEST_CLOCK
    while os.stat(draft).st_mtime_ns <= newest and time.monotonic() < deadline:
        time.sleep(0.001)
        os.utime(draft)
    os.rename(draft, folder + ".given")
    return _bring_back(folder)


def settle(folder: str, owner: str | None) -> None:
    """Leaves only the outputs. With an `owner`, only if the folder is still that attempt's."""
    if (given := files.read_given(folder)) is None:
        if not owner and os.path.isdir(folder + ".aside"):  # the command never began
            remove_tree(folder)
            os.rename(folder + ".aside", folder)
        return
    if owner not in (None, given["owner"]):
        return
    for name, about in reversed(list(files.tree(folder))):  # a folder comes after what it holds
        if files.is_given(name, about, given["marks"]):
            with contextlib.suppress(OSError):
                (os.unlink if files.mark(about) else os.rmdir)(f"{folder}/{name}")
    _bring_back(folder)
    os.unlink(folder + ".given")


def _bring_back(folder: str) -> list[str]:
    aside, renamed = folder + ".aside", []
    if not os.path.isdir(aside):
        return []
    pending = [""]
    for parent in pending:
        for name in (parent + each for each in files.names(f"{aside}/{parent}")):
            source, target = f"{aside}/{name}", f"{folder}/{name}"
            if _is_folder(source) and _is_folder(target):
                pending.append(name + "/")
                continue
            if _are_alike(source, target):
                continue
            if os.path.lexists(target):
                while os.path.lexists(f"{folder}/{name}") or os.path.lexists(f"{aside}/{name}"):
                    name += ".earlier"
                target = f"{folder}/{name}"
                renamed.append(name)
            os.rename(source, target)
    remove_tree(aside)
    return renamed


def _are_alike(one: str, other: str) -> bool:
    import filecmp

    return os.path.isfile(one) and os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def copy_outputs(source: str, folder: str) -> None:
    """For a trial that goes on from another's output folder."""
    import shutil

    settle(source, owner=None)
    if not files.names(source):
        raise Failure(f"there is nothing to continue from, as {source} is empty or gone")
    draft = f"{folder}.{os.urandom(4).hex()}"
    make_private(os.path.dirname(folder))
    try:
        shutil.copytree(source, draft, symlinks=True)
        for name, about in files.tree(draft):
            if stat.S_ISLNK(about.st_mode):
                os.unlink(f"{draft}/{name}")
                os.symlink(link_target(f"{source}/{name}", source), f"{draft}/{name}")
        if not files.names(folder):  # another machine on this disk may have been quicker
            os.rename(draft, folder)
    finally:
        remove_tree(draft)


def link_target(path: str, folder: str) -> str:
    """For a copy of the folder, in which a link by its full path must lead into the copy."""
    target = os.readlink(path)
    is_inside = target.startswith(folder + "/")
    return os.path.relpath(target, os.path.dirname(path)) if is_inside else target
