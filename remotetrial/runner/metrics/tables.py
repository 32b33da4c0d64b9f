"""Splits a metric file of text into records, as training frameworks and spreadsheets write it."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from itertools import chain, islice

from .lines import MAX_LINE
from .numbers import number_or_text
from .reports import is_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, TextIO

MAX_DOCUMENT = 8 << 20  # one JSON value is parsed whole; JSON lines and CSV have no limit

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20  # lines; titles and comments may stand above the header
_EMPTY_CELLS = {"", "-", "na", "n/a", "#n/a", "none", "null"}
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?\d*,\d+(?:[eE][-+]?\d+)?\s*%?")
_BINARY = re.compile(r"[\0-\x08\x0e-\x19]")
_ASSIGNMENT = re.compile(r"\s*([^\W\d][^=:,;\t|]*?)\s*[=:]\s*([^=]*)")


class Unreadable(Exception):
    """A line or the whole file cannot be read. The text says why."""


def records(path: str, metric: str | None, *, is_growing: bool) -> Iterator[tuple[int, object]]:
    """Yields each record, or an Unreadable, with its line's number (0 where it has none).

    While the file `is_growing`, a last line with no line end may be half written, and is left out.
    """
    try:
        with open(path, "rb") as raw:
            file = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]), "replace")
            start = file.read(4096)
            file.seek(0)
            if _BINARY.search(start):
                raise Unreadable("it is a binary file. Name a JSON, CSV or TensorBoard file.")
            lines = _lines(file, is_growing)
            if start.lstrip().startswith(("{", "[")) or path.lower().endswith((".json", ".jsonl")):
                yield from _json(file, lines, metric)
            else:
                yield from _text(lines)
    except OSError as error:
        yield 0, Unreadable(f"it cannot be read: {error.strerror}.")
    except csv.Error as error:
        yield 0, Unreadable(f"the rest is not CSV: {error}.")
    except Unreadable as error:
        yield 0, error


def _lines(file: TextIO, is_growing: bool) -> Iterator[str]:
    for line in iter(lambda: file.readline(MAX_LINE + 1), ""):
        if not line.endswith("\n"):
            if len(line) > MAX_LINE:
                raise Unreadable("it has a line of over 1 MiB, and the rest was skipped.")
            if is_growing:
                return
        yield line.lstrip("\ufeff")  # each append to a file may bring a new mark


def _json(file: TextIO, lines: Iterator[str], metric: str | None) -> Iterator[tuple[int, object]]:
    if os.fstat(file.fileno()).st_size <= MAX_DOCUMENT:
        document = _parse(file.read(), metric)
        if not isinstance(document, Unreadable):
            yield from ((0, record) for record in _unpack(document))
            return
        file.seek(0)
    else:
        document = Unreadable("it is one JSON value of over 8 MiB. Write JSON lines or CSV.")
    filled = ((n, line) for n, line in enumerate(lines, 1) if line.strip())
    head = list(islice(filled, 2))
    if not any(isinstance(_parse(line, metric), dict) for _, line in head):
        yield 0, document
        return
    for number, line in chain(head, filled):
        yield number, _parse(line, metric)


def _parse(text: str, metric: str | None) -> object:
    try:
        return json.loads(text, object_hook=lambda fields: _with_numbers(fields, metric))
    except (ValueError, RecursionError) as error:
        return Unreadable(f"it is not JSON ({error}).")


def _unpack(document: Any) -> Iterator[object]:
    if isinstance(document, dict):
        document = document.get("log_history", document)  # Hugging Face's trainer_state.json
    if isinstance(document, list):
        return iter(document)
    if isinstance(document, dict) and all(isinstance(v, list) for v in document.values()):
        rows = range(max(map(len, document.values()), default=0))  # Keras: a list for each metric
        return ({k: v[row] for k, v in document.items() if row < len(v)} for row in rows)
    return iter([document])


def _with_numbers(fields: dict[str, Any], metric: str | None) -> dict[str, Any]:
    """Scripts write `str(tensor)` or `f"{loss:.4f}"` where JSON would not take their numbers.

    Digits alone, such as "007", are likelier a name, unless `metric` asks for them.
    """
    has_number = any(map(is_number, fields.values()))

    def is_name(key: str, text: str) -> bool:
        return has_number and text.isdigit() and not f".{metric}".endswith(f".{key}")

    return {
        key: number_or_text(item) if isinstance(item, str) and not is_name(key, item) else item
        for key, item in fields.items()
    }


def _text(lines: Iterator[str]) -> Iterator[tuple[int, object]]:
    head = list(islice(lines, _HEADER_WITHIN))
    pairs = [_assignment(line) for line in head if re.match(r"\s*[^\s#*]", line)]
    if all(pairs) and not all(isinstance(pair[1], str) for pair in filter(None, pairs)):
        return _assignments(chain(head, lines))
    return _table(head, lines)


def _assignment(line: str) -> tuple[str, float | str] | None:
    match = _ASSIGNMENT.fullmatch(line)
    return (match[1], number_or_text(match[2].strip())) if match else None


def _assignments(lines: Iterator[str]) -> Iterator[tuple[int, object]]:
    """Lines such as `eval_loss = 0.31`. A name that comes again begins the next record."""
    record: dict[str, float | str] = {}
    for name, value in filter(None, map(_assignment, lines)):
        if name in record:
            yield 0, record
            record = {}
        record[name] = value
    yield 0, record


def _table(head: list[str], lines: Iterator[str]) -> Iterator[tuple[int, object]]:
    delimiter, skipped = _layout(head)
    rows = csv.reader(chain(head[skipped:], lines), delimiter=delimiter, skipinitialspace=True)
    names: list[str] = []
    for row in rows:
        number = skipped + rows.line_num
        cells = [cell.strip() for cell in row]
        if not any(cells) or cells == names or cells[0].startswith("#"):
            continue
        if not names and not _has_number(cells, delimiter):
            names = cells
        elif not names and len(cells) == 1:
            yield number, _cell(cells[0], delimiter)  # a number on each line
        elif not names and len(cells) == 2 and not _has_number(cells[:1], delimiter):
            yield number, {cells[0]: _cell(cells[1], delimiter)}  # a name and its number
        elif not names:
            raise Unreadable("it has no header. Name the columns in its first line.")
        elif any(cells[len(names) :]):
            yield number, Unreadable(f"it has {len(cells)} cells, and the header {len(names)}.")
        else:
            record = {
                "step" if name.lower() == "step" else name: _cell(cell, delimiter)
                for name, cell in zip(names, cells)
                if name and cell.lower() not in _EMPTY_CELLS
            }
            if not names[0] and cells[0][:1].isalpha():  # pandas' index, which has no name
                record = {"row": cells[0], **record}
            if record:
                yield number, record


def _layout(head: list[str]) -> tuple[str, int]:
    """The delimiter, and how many lines stand above the header.

    The header is the first line with the most names above the first line with a number: titles
    have fewer, and a line of units comes later.
    """
    most, layout = 0, (",", 0)
    for index, line in enumerate(head):
        if line.startswith(("#", "sep=")):
            continue
        splits = {d: next(csv.reader([line], delimiter=d), []) for d in _DELIMITERS}
        if any(_has_number(cells, delimiter) for delimiter, cells in splits.items()):
            break
        delimiter = max(splits, key=lambda d: len(splits[d]))
        names = sum(bool(cell.strip()) for cell in splits[delimiter])
        if names > most or names == most == 1:  # one column's name stands below its title
            most, layout = names, (delimiter, index)
    return layout


def _has_number(cells: list[str], delimiter: str) -> bool:
    return any(not isinstance(_cell(cell.strip(), delimiter), str) for cell in cells)


def _cell(text: str, delimiter: str) -> float | str:
    if delimiter != "," and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    return number_or_text(text)
