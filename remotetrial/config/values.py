"""The kinds of value that keys take. Each knows how to read a node, and its JSON Schema."""

from __future__ import annotations

import datetime
import math
import os
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, Generic, TypeVar

import attrs

from ..model.secrets import variable_in
from . import windows_paths
from .nodes import Node, Problem, fold, listed, quoted
from .scalars import doubt, resolve

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

STRING = {"type": "string"}
SCALAR = {"type": ["string", "number", "boolean"]}


@attrs.frozen
class Kind(Generic[T_co]):
    schema: Mapping[str, Any]
    read: Callable[[Node], T_co]

    def __call__(self, node: Node) -> T_co:
        return self.read(node)


def kind(schema: Mapping[str, Any]) -> Callable[[Callable[[Node], T]], Kind[T]]:
    return lambda read: Kind(schema, read)


def one_or_more(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


def each(node: Node, read: Callable[[Node], T]) -> tuple[T, ...]:
    """The items that could be read. The problems of the others are recorded."""
    values = []
    for item in node.items():
        with item.attempt():
            values.append(read(item))
    return tuple(values)


def several(item: Kind[T]) -> Kind[tuple[T, ...]]:
    return Kind(one_or_more(item.schema), lambda node: each(node, item))


def comma_separated(node: Node) -> Node:
    """`a, b` as the list that it stands for."""
    if isinstance(node.value, str) and "," in node.value:
        return node.holding([part.strip() for part in node.value.split(",") if part.strip()])
    return node


_DAMAGED = re.compile("[\0\ud800-\udfff\ufffd]")
# The wording of NNI's templates. Any other `${...}` in shell text belongs to the shell.
_BLANK = re.compile(r"\$\{(your[ /]|replace_to_)[^{}]*\}")
_EXPANSION = re.compile(r"\$(\{\w+\}|[A-Z_]{3,}\b)")
_ANY_BLANK = re.compile(r"\$\{[^{}]*\}")


def intact(node: Node, text: str) -> str:
    if _DAMAGED.search(text):
        raise Problem(
            node, f"{quoted(node.key)} holds a byte that is not text. Save the file as UTF-8."
        )
    return text


def as_written(node: Node) -> str:
    """A scalar's text, which a complaint never shows."""
    if not isinstance(node.value, str | int | float):
        if node.value is None or isinstance(node.value, dict | list):
            raise node.must_be("text", "Put it in single quotes.")
        raise Problem(node, f"{quoted(node.key)} must be text, not {type(node.value).__name__}.")
    return intact(node, node.text or str(node.value))


def _filled_in(node: Node, blank: re.Pattern[str]) -> str:
    value = as_written(node)
    if match := blank.search(value):
        raise Problem(
            node,
            f"{quoted(node.key)} holds {quoted(match[0])}, a blank left in a template. Fill it in.",
        )
    if not value.strip():
        raise Problem(node, f"{quoted(node.key)} is empty. Fill it in, or leave it out.")
    return value


@kind(SCALAR)
def text(node: Node) -> str:
    return _filled_in(node, _BLANK)


@kind({"type": ["string", "number"]})
def word(node: Node) -> str:
    """Text that no shell will see, so that `${...}` in it can only be a blank."""
    return _filled_in(node, _ANY_BLANK).strip()


@kind({"type": ["string", "number"]})
def secret(node: Node) -> str:
    return _filled_in(node, re.compile(r"\A\$\{(?![A-Za-z_]\w*\})[^{}]*\}\Z"))


@kind(one_or_more(STRING))
def shell_lines(node: Node) -> str | None:
    return None if node.value == "" else "\n".join(each(node, text)) or None


@kind({"type": "boolean"})
def boolean(node: Node) -> bool:
    spelling = str(node.value).strip().lower()
    if spelling in ("true", "yes", "on", "1"):
        return True
    if spelling in ("false", "no", "off", "0"):
        return False
    raise node.must_be("true or false")


def _numeric(node: Node) -> int | float | None:
    value = resolve(word(node)) if isinstance(node.value, str) else node.value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if abs(value) < 1e308 else None


@kind({"type": "number"})
def number(node: Node) -> int | float:
    value = _numeric(node)
    if value is None:
        raise node.must_be("a finite number, such as 10, 0.5 or 1e-5")
    return value


def integer(low: int | None = None, high: int | None = None) -> Kind[int]:
    schema = {"type": "integer", "minimum": low, "maximum": high}
    expected = "a whole number"
    if low is not None:
        expected += f", {low} or more" if high is None else f" from {low} to {high}"

    def read(node: Node) -> int:
        value = _numeric(node)
        if value is None and re.fullmatch(r"0\d+", str(node.value)):
            raise node.must_be(expected, "A leading zero may mean octal: remove it.")
        if value is None or value % 1:
            raise node.must_be(expected)
        if (low is not None and value < low) or (high is not None and value > high):
            raise node.must_be(expected)
        return int(value)

    return Kind({key: value for key, value in schema.items() if value is not None}, read)


def one_of(*options: str) -> Kind[str]:
    def read(node: Node) -> str:
        # A YAML 1.1 tool that rewrites a file turns `off` into `false`.
        spelling = "off" if node.value is False else fold(str(node.value))
        for option in options:
            if fold(option) == spelling:
                return option
        raise node.must_be(listed(options, "or"))

    return Kind({"enum": list(options)}, read)


_AMOUNT = r"(\d{1,18}(?:\.\d*)?|\.\d+)\s*([a-z]+)"
_SECONDS = {
    unit: seconds
    for units, seconds in (
        ("ms millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 7 * 86400),
    )
    for unit in units.split()
}
_MEBIBYTES = {"k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}


@kind({"type": ["string", "number"], "examples": ["90s", "1h30m"]})
def duration(node: Node) -> float:
    """In seconds."""
    spelling = str(node.value).strip().lower()
    seconds: float | None
    if isinstance(node.value, datetime.timedelta):
        seconds = node.value.total_seconds()
    elif clock := re.fullmatch(r"(\d{1,9}):([0-5]\d):([0-5]\d)", spelling):
        seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    elif re.fullmatch(rf"(?:{_AMOUNT}\s*)++", spelling):
        parts = re.findall(_AMOUNT, spelling)
        seconds = round(sum(float(n) * _SECONDS.get(unit, math.nan) for n, unit in parts), 6)
    else:
        seconds = _numeric(node)
    if seconds is None or not seconds > 0:
        raise node.must_be("a time above zero, such as `90s`, `10m` or `1h30m`")
    return float(seconds)


@kind(duration.schema)
def absence(node: Node) -> float:
    if str(node.value).lower() in ("true", "yes", "on", "false", "no", "off"):
        raise node.must_be("a time, such as `12h`", "`null` turns it off.")
    if (seconds := duration(node)) > 366 * 86400:
        raise node.must_be("at most a year, such as `30 days`")
    return seconds


@kind({"type": "string", "examples": ["10GB", "512MB"]})
def size(node: Node) -> int:
    """In MiB. GB means GiB, as it does on a GPU's box."""
    match = re.fullmatch(_AMOUNT, str(node.value).strip().lower())
    if not match or not re.fullmatch("[kmgt]i?b?", match[2]) or not float(match[1]):
        raise node.must_be("a size with its unit, such as `10GB` or `512MB`")
    return math.ceil(float(match[1]) * _MEBIBYTES[match[2][0]])


@kind({"type": "string", "examples": ["10GB", "auto"]})
def size_or_auto(node: Node) -> int | str:
    return "auto" if str(node.value).strip().lower() == "auto" else size(node)


def local_path(node: Node) -> Path:
    path, folder = word(node), node.source.folder
    if re.search("[\0-\x1f\x85]", path) and not os.path.lexists(folder / path):
        raise node.must_be(
            "a path", "In double quotes `\\` starts an escape: use `/` in its place."
        )
    return folder / os.path.expanduser(windows_paths.with_slashes(path, folder))


@kind(STRING)
def local_file(node: Node) -> str:
    """A stored one stays as it is, since it may be another system's."""
    return word(node) if node.source.stored else os.path.abspath(local_path(node))


@kind(STRING)
def storage_url(node: Node) -> str:
    """SQLite's relative path is made whole, so that `resume` finds the file from any folder."""
    url = secret(node)
    if match := re.fullmatch(r"(sqlite[+\w]*:///)(?!/|:memory:|file:)(.+)", url):
        return match[1] + os.path.abspath(node.source.folder / os.path.expanduser(match[2]))
    return url


@kind(STRING)
def local_folder(node: Node) -> Path:
    path = local_path(node)
    if node.source.stored:
        return path
    if not os.path.isdir(path):
        raise Problem(
            node,
            f"{quoted(node.key)} names {path}, which is not a folder here. "
            "Correct it, or use `cwd` for a folder that is already on the machines.",
        )
    return path.resolve()


@kind(STRING)
def any_folder(node: Node) -> str:
    """`~` is left for the machine, whose home it means."""
    path, folder = text(node).strip(), node.source.folder
    if node.source.stored and os.sep != "/":
        return path
    if path.startswith(("/", "~", "$")):
        return path.replace(os.sep, "/")
    return os.path.abspath(folder / windows_paths.with_slashes(path, folder))


@kind(STRING)
def machine_folder(node: Node) -> str:
    """On Windows a relative path gets a drive, which no machine has."""
    if not (path := any_folder(node)).startswith(("/", "~", "$")) and not node.source.stored:
        raise node.must_be("a folder on the machine, which starts with `/` or `~/`")
    return path


@kind(STRING)
def output_path(node: Node) -> str:
    path = text(node).strip()
    path = path if node.source.stored else windows_paths.in_pattern(path)
    path = re.sub(r"\A\{\{output_dir\}\}(/|\Z)", "", path) or "."
    if path.startswith(("/", "~/")) or ".." in PurePosixPath(path).parts:
        raise node.must_be("a path inside the trial's output folder, such as `results.json`")
    return path


@kind({"type": "string", "examples": ["accuracy={{accuracy}}"]})
def pattern(node: Node) -> str:
    from ..runner.metrics.patterns import Pattern

    expression = text(node).rstrip("\n")  # a YAML block ends in one, and no line holds one
    try:
        with warnings.catch_warnings(action="ignore"):
            Pattern(expression)
    except (re.error, OverflowError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise Problem(
            node,
            f"{quoted(node.key)} is not a regular expression: {cause}. Use Python's syntax, in "
            "which a plain bracket is written with a backslash before it.",
        ) from None
    return expression


@kind(one_or_more(STRING))
def modules(node: Node) -> tuple[str, ...]:
    def read(item: Node) -> str:
        if not all(part.isidentifier() for part in word(item).split(".")):
            raise item.must_be("names of Python modules, such as `[torch, torch.nn]`")
        return word(item)

    return each(comma_separated(node), read)


@kind({"type": "object", "additionalProperties": SCALAR})
def variables(node: Node) -> dict[str, str]:
    if not isinstance(node.value, dict):
        raise Problem(node, f"{quoted(node.key)} must be a mapping, such as `{{NAME: value}}`.")
    values = {}
    for name, item in node.entries().items():
        with item.attempt():
            if not (name.isascii() and name.isidentifier()):
                start = quoted(re.split("[=:]", name)[0])
                raise Problem(item, f"{start} cannot name a variable here. Write `NAME: value`.")
            if item.value is not None:
                values[name] = value = as_written(item)
                if _EXPANSION.search(value) and not variable_in(value):
                    item.note(
                        f"`$` in {quoted(name)} is not expanded, unless the whole value is "
                        "`${VARIABLE}`. To build on a machine's variables, export it in `setup`."
                    )
    return values


def json_value(node: Node) -> Any:
    """A parameter's value, which must survive the trip to a trial as JSON."""
    value = node.value
    if isinstance(value, dict):
        return {intact(item, key): json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [json_value(item) for item in node.items()]
    if isinstance(value, str):
        if (node.line or node.text) and (fix := doubt(value, bare=node.text is not None)):
            text = f"{quoted(value)} in {quoted(node.key)} is read as text. {fix}"
            node.note(text, topic=node.key + fix)
        return intact(node, value)
    if isinstance(value, float) and not math.isfinite(value):
        raise node.must_be("finite", "Pass it as text, such as 'inf'.")
    if node.text == "":
        text = f"an empty value in {quoted(node.key)} is read as null. Fill it in, or write null."
        node.note(text, topic=text)
    if value is None or isinstance(value, int | float):
        return value
    raise node.must_be("numbers, text, booleans, None, or lists and mappings of those")
