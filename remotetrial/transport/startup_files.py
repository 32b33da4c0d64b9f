"""What to tell a user whose shell start-up file keeps a command over SSH from running.

No command runs on such a machine, so we cannot ask which shell it has. Unless the output names
the file, the message lists the one that each shell reads before a command.
"""

from __future__ import annotations

import re

_FILES = "~/.bashrc; for zsh ~/.zshenv, for tcsh ~/.tcshrc or ~/.cshrc, for fish config.fish"
_NAMED_FILE = re.compile(r"[\w/.~-]*(?:bashrc|zshenv|cshrc|config\.fish)\b")
_NEED_A_TERMINAL = {
    "tmux": re.compile(r"open terminal failed|\btmux\b"),
    "screen": re.compile(r"Must be connected to a terminal|\bscreen: "),
}
_BARRED = re.compile(
    r"account (is|has) |sftp connections only|password (has expired|change)|git shell|login as",
    re.IGNORECASE,
)


def ended_early(output: str) -> str:
    """The cause and the fix, where the login shell ended without running the command."""
    if _BARRED.search(output):
        return "Check that this account may run commands."
    for program, complaint in _NEED_A_TERMINAL.items():
        if complaint.search(output):
            return f"{_file(output)} starts {program}. {_fix(f'exec {program}')}"
    return (
        f"{_file(output)} probably runs `exit`, or `exec` with another program. {_fix('...')} "
        "If it has no such line, check that this account may run commands."
    )


def never_returned(output: str) -> str:
    """The cause and the fix, where the login shell neither ran the command nor ended."""
    return f"{_file(output)} probably waits for input or starts another shell. {_fix('exec fish')}"


def _file(output: str) -> str:
    named = _NAMED_FILE.search(output)
    return f"The start-up file {named[0]}" if named else f"A start-up file ({_FILES})"


def _fix(line: str) -> str:
    return (
        f"Run that line only in an interactive shell: `case $- in *i*) {line} ;; esac` "
        "(in tcsh under `if ($?prompt)`, in fish under `if status is-interactive`)."
    )
