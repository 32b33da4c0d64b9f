"""Finds a backslash that was meant to continue a shell line, and escapes a space instead."""

from __future__ import annotations

import re

from .shell import Scanner, UnclosedError

_QUOTED = re.compile(r"""(\\.)|'[^']*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
# `my\ file` is one name, but nobody means `0.1\ --batch` as one word.
_BEFORE_AN_OPTION = re.compile(r"(?<!\\)(?:\\\\)*\\ (--[A-Za-z][\w.-]*|-[A-Za-z]$)")
_TAKE_A_SPACE = ("awk", "cut", "echo", "join", "paste", "printf", "sort", "tr")


def command_doubts(command: str) -> list[str]:
    """Reasons to think that the command does not pass what its author meant. Usually none."""
    return shell_doubts(command, "command")


def shell_doubts(text: str, key: str) -> list[str]:
    """As `command_doubts`, for the shell text of any config key."""
    if "\\" not in text:
        return []
    scanner = Scanner(text, literal=True)
    try:
        scanner.scan()
    except (UnclosedError, RecursionError):
        return []  # the shell will refuse it
    doubts = []
    for words in scanner.commands:
        for word in words:
            bare = _QUOTED.sub(lambda match: match[1] or "_", word.source)
            after = text[word.end :].partition("\n")[0]
            if re.search(r"(?<!\\)\\[ \t]$", bare) and words[0].source in _TAKE_A_SPACE:
                continue  # as in `cut -d \  -f 1`
            if re.search(r"(?<!\\)\\[ \t\xa0]+$", bare) and not after.strip():
                doubts.append(trailing_spaces(key))
            elif start := re.match(r"\\ ([^=\\]*)", word.source):
                doubts.append(folded_backslash(key, start[1]))
            elif option := _BEFORE_AN_OPTION.search(bare):
                doubts.append(folded_backslash(key, option[1]))
    return doubts[:1]  # the others are most likely the same slip


def folded_backslash(key: str, following: str) -> str:
    """The warning for a `\\` whose line was joined to the next, which starts with `following`."""
    effect = f"`{following[:40]}` is not passed as written" if following else "a space is passed"
    return (
        f"In `{key}`, a `\\` stands before a space and not at a line's end, so {effect}. "
        f"Remove the `\\`, or write `{key}: |`, under which YAML does not join lines."
    )


def trailing_spaces(key: str) -> str:
    return f"In `{key}`, spaces follow a `\\`, so the line does not continue. Remove those spaces."
