"""The shell's start-up files on this machine: what they set, and which line is to blame."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .session import read_text

_OWN = (".bash_profile", ".bash_login", ".profile", ".bashrc", ".zprofile", ".zshenv")
_SYSTEM = "/etc/profile"
_SOURCED = re.compile(r"""(?:^|[\s;&])(?:source|\.)\s+["']?([~$/][^\s;&|"']*)""")
_TAKES_OVER = re.compile(
    r"\bexec\s+[\"'$/\w]|(?:^|[;&|]|\bthen)\s*(?:(?:\S*/)?(?:tmux|screen|byobu|zellij)\b|exit\b)"
)
_GUARD = re.compile(r"""case\s+"?\$-|\$-.*\*i\*.*return|\$\{?PS1.*return""")
_MOST_FILES = 100


def _lines(home: str) -> Iterator[tuple[str, int, str]]:
    """Each line but the comments, with its file and number. Files that they read follow."""
    paths = [*(os.path.join(home, name) for name in _OWN), _SYSTEM]
    if os.path.isdir(_SYSTEM + ".d") and os.access(_SYSTEM + ".d", os.R_OK):
        paths += (f"{_SYSTEM}.d/{name}" for name in sorted(os.listdir(_SYSTEM + ".d")))
    for path in paths:
        shown = "~" + path[len(home) :] if path.startswith(home + "/") else path
        for number, line in enumerate(
            read_text(path).split("\n") if os.path.isfile(path) else (), 1
        ):
            if not line.lstrip().startswith("#"):
                yield shown, number, line.strip()
                for name in _SOURCED.findall(line):
                    sourced = os.path.expandvars(os.path.expanduser(name))
                    if sourced not in paths and len(paths) < _MOST_FILES:
                        paths.append(sourced)


def mentions(home: str, word: str) -> bool:
    return any(word in line for _, _, line in _lines(home))


def takeover(home: str) -> str:
    """Why a login shell ended before its command. No line is quoted: it may hold a secret."""
    for path, number, line in _lines(home):
        if path.startswith("~") and "/.z" not in path and _TAKES_OVER.search(line):
            return (
                f"line {number} of {path} replaces or ends the login shell that runs `setup`. Make "
                "it do so only in an interactive shell: `case $- in *i*) ... ;; esac`."
            )
    return (
        "the login shell ended before it ran `setup`. Look for `exec` or `exit` in "
        "~/.bash_profile, ~/.profile and the files that they read."
    )


def interactive_only(home: str, program: str) -> str | None:
    """The fix, if a program that `setup` did not find is set up for interactive shells alone."""
    is_guarded = False
    for path, number, line in _lines(home):
        if path != "~/.bashrc":
            continue
        is_guarded = is_guarded or bool(_GUARD.search(line))
        if re.search(rf"(?i)(?<![a-z]){re.escape(program)}|(?:mini|ana){re.escape(program)}", line):
            fix = "Copy that part into `setup`"
            if base := re.search(
                r"([~$/][^\s'\"(=:]*)/(?:bin/conda|etc/profile\.d/conda\.sh)", line
            ):
                fix = f"Start `setup` with `source {base[1]}/etc/profile.d/conda.sh`"
            elif program == "conda" and not re.search(r"[~$/].*/bin", line):
                continue
            why = "returns early unless a shell is interactive" if is_guarded else "is not read"
            return f"{program} is set up on line {number} of ~/.bashrc, which {why}. {fix}."
    return None
