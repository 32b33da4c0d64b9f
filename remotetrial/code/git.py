"""What Git says of a code folder: its commit, and how the copied files differ from that."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path

from .. import system
from ..record.meta import GitState

_PATIENCE = 20.0
_MOST_NAMES = 1000
_LONGEST_DIFF = 1 << 20
_PASSWORD = re.compile(r"""(?i)(\b(?:password|passwd|(?:ssh)?passphrase)["']?\s*:[ \t]*).+""")
_IN_URL = re.compile(r"(://[^\s/:@]*:)\S+(?=@)")


def git_state(folder: Path, copied: Collection[str], secrets: Sequence[str]) -> GitState | None:
    """None outside a repository. Of a file that is untracked or deleted, only the name is kept."""

    def git(*words: str) -> str:
        ran: subprocess.CompletedProcess[bytes] = subprocess.run(
            ["git", "--literal-pathspecs", "--no-optional-locks", *words],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
            check=True,
            **system.APART,  # Ctrl-C is for the trials
        )
        return ran.stdout.decode(errors="replace")

    try:
        commit, branch = git("rev-parse", "HEAD", "--abbrev-ref", "HEAD").split()
        if not git("ls-tree", "HEAD"):  # the repository around it knows nothing of it
            return None
        compare = "diff-index", "--relative", "--no-ext-diff", "--no-textconv"
        prefix = git("rev-parse", "--show-prefix").removesuffix("\n")
        lines = git("status", "--porcelain", "--no-renames", "-uno", "-z", ".").split("\0")[:-1]
        differing = [line[3:].removeprefix(prefix) for line in lines]
        edited = [name for name in differing if name in copied][:_MOST_NAMES]
        diff = git(*compare, "--patch", "HEAD", "--", *edited) if edited else ""
        others = git("ls-files", "--others", "--exclude-standard", "-z").split("\0")
    except (OSError, subprocess.SubprocessError):
        return None
    # Links and submodules are copied too, though not as files.
    changed = [name for name in differing if name in copied or not _is_plain(folder / name)]
    untracked = [name for name in others if name in copied]
    for secret in secrets:
        diff = diff.replace(secret, "***")
    diff = _IN_URL.sub(r"\1***", _PASSWORD.sub(r"\1***", diff))
    return {
        "commit": commit,
        "branch": None if branch == "HEAD" else branch,
        "dirty": bool(changed or untracked),
        "changed": changed[:_MOST_NAMES],
        "untracked": untracked[:_MOST_NAMES],
        "diff": diff[:_LONGEST_DIFF] + "\n[cut]\n" * (len(diff) > _LONGEST_DIFF),
    }


def _is_plain(path: Path) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)
