"""A command with placeholders: read once, filled in for each trial.

No value is written into the command itself. Each goes to a shell variable at the start of the
script, and the placeholder becomes that variable, so the shell never parses a value as code.
"""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import dropwhile, groupby
from typing import Any, Literal

import attrs

from ..errors import ConfigError
from .shell import ASSIGNMENT, PLACEHOLDER, Scanner, Slot, UnclosedError, Word
from .spelling import SPELLINGS, word

_OUTPUT_DIR = "output_dir"
_RESERVED = (*SPELLINGS, _OUTPUT_DIR)
_EXPANSION = {"": '"${%s}"', '"': "${%s}", "'": "'\"${%s}\"'"}
_UNPASSABLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # the other surrogates stand for bytes
_NEW_PYTHONPATH = re.compile(r"PYTHONPATH=(?!.*\$\{?PYTHONPATH\b|(?:''|\"\")?\Z)", re.DOTALL)

# The keywords and builtins of bash and dash.
_SHELL_WORDS = re.compile(
    r"""\.|:|%.*|\]\]|alias|bg|bind|break|builtin|caller|case|cd|chdir|command|comp(gen|lete|opt)
    |continue|coproc|declare|dirs|disown|do|done|echo|elif|else|enable|esac|eval|exec|exit|export
    |false|fc|fg|fi|for|function|getopts|hash|help|history|if|in|jobs|kill|let|local|logout|mapfile
    |popd|printf|pushd|pwd|read|readarray|readonly|return|select|set|shift|shopt|source|suspend
    |test|\[|then|time|times|trap|true|type|typeset|ulimit|umask|unalias|unset|until|wait|while""",
    re.VERBOSE,
)


@attrs.frozen
class Rendered:
    """One trial's command.

    `script` is for `bash -c` or `sh -c`. `argv` says the same without a shell, when none is
    needed: each word is a list of parts to join, with None for the output folder.
    """

    script: str
    argv: list[list[str | None]] | None


class Template:
    """A trial's command. With `literal`, it has no placeholders."""

    program: str | None
    """The first program that the command runs, where that can be told."""

    ending: Literal["tee", "other"] | None
    """How a command of several parts ends, if one part's failure could go unseen."""

    def __init__(self, command: str, literal: bool = False) -> None:
        if not command.strip():
            raise ConfigError("command: it is empty. Give what a trial runs: `python train.py`.")
        if _UNPASSABLE.search(command):
            raise ConfigError("command: it holds a NUL or a broken character. Remove it.")
        scanner = _scan(command, literal)
        self._literal = literal
        self._slots = scanner.slots
        self._pieces = _pieces(command, scanner)
        self._words = _plain_words(scanner)
        self.program = _program(scanner.commands)
        self.ending = _ending(command, scanner.commands)

    def check(self, names: Iterable[str]) -> None:
        """Raises ConfigError unless parameters with these names can fill the command."""
        if self._literal:
            return
        known = list(names)
        for name in known:
            if name in _RESERVED:
                raise ConfigError(
                    f"the parameter `{name}` is named like the placeholder {{{{{name}}}}}. "
                    "Give the parameter another name."
                )
        for slot in self._slots:
            nested = any(slot.name.startswith(f"{name}.") for name in known)
            if not nested and slot.name not in (*known, *_RESERVED):
                raise _unknown(slot.name, known)

    def unused(self, names: Iterable[str]) -> list[str]:
        """Those of the parameters that no placeholder passes, whole or in part."""
        passed = {slot.name for slot in self._slots}
        if passed & SPELLINGS.keys():
            return []
        return [n for n in names if not any(f"{each}.".startswith(f"{n}.") for each in passed)]

    def render(self, parameters: Mapping[str, Any]) -> Rendered:
        variables: dict[str, str] = {}  # by value
        script = []
        values: dict[int, list[str]] = {}  # by where the placeholder starts
        for piece in self._pieces:
            if isinstance(piece, str):
                script.append(piece)
                continue
            words = values[piece.start] = _fill(piece, parameters)
            names = [variables.setdefault(text, f"_rt{len(variables)}") for text in words]
            script.append(" ".join([_EXPANSION[piece.quote] % name for name in names]))
        assignments = [f"{name}={shlex.quote(text)}; " for text, name in variables.items()]
        return Rendered("".join(assignments + script), self._argv(values))

    def _argv(self, values: Mapping[int, list[str]]) -> list[list[str | None]] | None:
        if self._words is None:
            return None
        argv: list[list[str | None]] = []
        for parts in self._words:
            first = parts[0]
            if isinstance(first, Slot) and first.alone:
                argv += [[text] for text in values[first.start]]
            else:
                argv.append([values[p.start][0] if isinstance(p, Slot) else p for p in parts])
        return argv


def without_placeholders(command: str, but: str | None = None) -> str:
    """A pair of quotes goes between their braces, so that the shell makes them text again."""
    scanner = Scanner(command, False)
    with contextlib.suppress(UnclosedError, RecursionError):  # `Template` says so
        scanner.scan()
    for slot in sorted(scanner.slots, key=lambda each: -each.start):
        if slot.name != but:
            at = slot.start + 1
            command = command[:at] + (slot.quote or "'") * 2 + command[at:]
    return command


def _scan(command: str, literal: bool) -> Scanner:
    scanner = Scanner(command, literal)
    try:
        scanner.scan()
    except RecursionError:
        raise ConfigError("command: it is nested too deeply. Move it into a script.") from None
    except UnclosedError as error:
        if not literal and PLACEHOLDER.search(command):
            raise ConfigError(f"command: a {error} is never closed. Close it.") from None
        return Scanner(command, literal)  # nothing to fill in, so the shell is the better judge
    for slot in scanner.slots:
        if slot.name in SPELLINGS and not slot.quote and not slot.alone:
            raise ConfigError(
                f"command: {{{{{slot.name}}}}} becomes several words, so it cannot be part of one. "
                "Put spaces around it, or quotes."
            )
    return scanner


def _pieces(command: str, scanner: Scanner) -> list[str | Slot]:
    """The script as fixed text and the slots between."""
    edits: list[tuple[int, int, str | Slot]] = []
    for slot in scanner.slots:
        folder = _EXPANSION[slot.quote] % "REMOTETRIAL_OUTPUT_DIR"
        edits.append((slot.start, slot.end, folder if slot.name == _OUTPUT_DIR else slot))
    for words in scanner.commands:
        edits += [(w.end, w.end, '"${PYTHONPATH:+:$PYTHONPATH}"') for w in _new_pythonpaths(words)]
    pieces: list[str | Slot] = []
    done = 0
    for start, end, piece in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [command[done:start], piece]
        done = end
    return [*pieces, command[done:]]


def _new_pythonpaths(words: list[Word]) -> list[Word]:
    """Assignments such as `PYTHONPATH=.`, which would hide the stand-ins that trials import."""
    found = []
    for each in words:
        if _NEW_PYTHONPATH.match(each.source):
            found.append(each)
        elif each.source not in ("env", "exec", "export") and not ASSIGNMENT.match(each.source):
            break
    return found


def _plain_words(scanner: Scanner) -> list[list[str | Slot | None]] | None:
    """The words of a command that only starts one program, or None if it needs a shell."""
    if scanner.operators or len(scanner.commands) != 1:
        return None
    [words] = scanner.commands
    if not _as_program(words[0]) or any(w.expands for w in words) or _new_pythonpaths(words):
        return None
    return [_joined(each.parts) for each in words]


def _joined(parts: list[str | Slot]) -> list[str | Slot | None]:
    joined: list[str | Slot | None] = []
    for _, group in groupby(parts, key=type):
        run = list(group)
        slots = [None if p.name == _OUTPUT_DIR else p for p in run if isinstance(p, Slot)]
        joined += slots or ["".join(map(str, run))]
    return joined


def _as_program(first: Word) -> str | None:
    if first.expands or ASSIGNMENT.match(first.source) or Slot in map(type, first.parts):
        return None
    name = "".join(map(str, first.parts))
    return name if name and not _SHELL_WORDS.fullmatch(name) else None


def _program(commands: list[list[Word]]) -> str | None:
    moved = False
    for words in commands:
        if any(each.source.startswith("PATH=") for each in words):
            return None
        rest = dropwhile(
            lambda w: w.source in ("exec", "time") or ASSIGNMENT.match(w.source), words
        )
        first = next(rest, None)
        if first and first.source not in ("cd", "echo", "export", "set", "ulimit"):
            name = None if first.source.startswith("-") else _as_program(first)
            return None if moved and name and "/" in name else name
        moved |= first is not None and first.source == "cd"
    return None


def _ending(command: str, commands: list[list[Word]]) -> Literal["tee", "other"] | None:
    if len(commands) < 2 or not re.search(r"[;|\n]", command.strip()):
        return None
    return "tee" if commands[-1][0].source.rpartition("/")[2] == "tee" else "other"


def _fill(slot: Slot, parameters: Mapping[str, Any]) -> list[str]:
    if spell := SPELLINGS.get(slot.name):
        words = spell(parameters)
        if slot.quote:
            words = [shlex.join(words)]  # one word, which `sh -c "... {{args}}"` splits again
    else:
        try:
            words = [word(_look_up(parameters, slot.name))]
        except KeyError:
            raise _unknown(slot.name, list(parameters)) from None
    if _UNPASSABLE.search("".join(words)):
        raise ConfigError(
            f"command: the value for {{{{{slot.name}}}}} holds a NUL or a broken character, which "
            "no command line can carry. Read it from $REMOTETRIAL_PARAMS instead."
        )
    return words


def _look_up(parameters: Mapping[str, Any], name: str) -> Any:
    if name in parameters:
        return parameters[name]
    for key, value in parameters.items():
        if isinstance(value, Mapping) and name.startswith(f"{key}."):
            return _look_up(value, name[len(key) + 1 :])
    raise KeyError(name)


def _unknown(name: str, known: list[str]) -> ConfigError:
    from difflib import get_close_matches

    problem = f"command: {{{{{name}}}}} names no parameter"
    if close := get_close_matches(name, [*known, *_RESERVED], n=1):
        return ConfigError(f"{problem}; did you mean {{{{{close[0]}}}}}?")
    listing = ", ".join(known[:20]) or "none"
    return ConfigError(
        f"{problem} (there are: {listing}). To pass two braces as they are, "
        "put a pair of quotes between them: {''{"
    )
