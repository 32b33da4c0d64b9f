"""Splits a metric file into records, as training frameworks and spreadsheets write them."""

from __future__ import annotations

import codecs
import csv
import io
import json
import os
import re
import stat
from itertools import chain, islice

from .metrics import MAX_LINE, number_or_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, TextIO

MAX_DOCUMENT = 8 << 20  # one JSON value is parsed whole; JSON lines and CSV have no limit

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20  # lines; titles and comments may stand above the header
_EMPTY_CELLS = {"", "-", "na", "n/a", "#n/a", "none", "null"}
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?\d*,\d+(?:[eE][-+]?\d+)?\s*%?")
_TENSOR = re.compile(r"(?:tensor|np\.float\d+)\(([^,()]+)[,)].*")


class Unreadable(Exception):
    """A line or the whole file cannot be read. The text says why."""


def records(path: str) -> Iterator[tuple[int, object]]:
    """Yields each record, or an Unreadable, with its line's number (0 where it has none)."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a named pipe would wait forever
            raise Unreadable("it is not a regular file.")
        with open(path, "rb") as raw:
            start = raw.peek(4)
            wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            file = io.TextIOWrapper(raw, "utf-16" if wide else "utf-8-sig", "replace")
            is_json = file.read(4096).lstrip().startswith(("{", "["))
            file.seek(0)
            is_json |= path.lower().endswith((".json", ".jsonl"))
            yield from _json(file) if is_json else _table(_lines(file))
    except FileNotFoundError:
        yield 0, Unreadable("the trial did not write it. The path starts at the output folder.")
    except OSError as error:
        yield 0, Unreadable(f"it cannot be read: {error.strerror}.")
    except csv.Error as error:
        yield 0, Unreadable(f"the rest is not CSV: {error}.")
    except Unreadable as error:
        yield 0, error


def _lines(file: TextIO) -> Iterator[str]:
    for line in iter(lambda: file.readline(MAX_LINE + 1), ""):
        if len(line) > MAX_LINE and not line.endswith("\n"):
            raise Unreadable("it has a line of over 1 MiB, and the rest was skipped.")
        yield line.lstrip("\ufeff")  # each append to a file may bring a new mark


def _json(file: TextIO) -> Iterator[tuple[int, object]]:
    if os.fstat(file.fileno()).st_size <= MAX_DOCUMENT:
        document = _parse(file.read())
        if not isinstance(document, Unreadable):
            yield from ((0, record) for record in _unpack(document))
            return
        file.seek(0)
    else:
        document = Unreadable("it is one JSON value of over 8 MiB. Write JSON lines or CSV.")
    lines = ((n, line) for n, line in enumerate(_lines(file), 1) if line.strip())
    head = list(islice(lines, 2))
    if not any(isinstance(_parse(line), dict) for _, line in head):
        yield 0, document
        return
    for number, line in chain(head, lines):
        yield number, _flat(_parse(line))


def _parse(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return Unreadable(f"it is not JSON ({error}).")


def _unpack(document: Any) -> Iterator[object]:
    if isinstance(document, dict):
        document = document.get("log_history", document)  # Hugging Face's trainer_state.json
    if isinstance(document, list):
        return map(_flat, document)
    if isinstance(document, dict) and all(isinstance(v, list) for v in document.values()):
        rows = range(max(map(len, document.values()), default=0))  # Keras: a list for each metric
        return ({k: v[row] for k, v in document.items() if row < len(v)} for row in rows)
    return iter([_flat(document)])


def _flat(record: object) -> object:
    """Reads an object with no number at its top: `{"test": {"f1": 1}}`, `{"f1": "1"}`."""
    if not isinstance(record, dict) or "value" in record:
        return record
    if any(type(item) in (int, float) for name, item in record.items() if name != "step"):
        return record
    flat = {}
    for name, item in record.items():
        if isinstance(item, dict):
            flat.update({f"{name}.{inner}": value for inner, value in item.items()})
        else:
            flat[name] = number_or_text(item) if isinstance(item, str) else item
    return flat


def _table(lines: Iterator[str]) -> Iterator[tuple[int, object]]:
    head = list(islice(lines, _HEADER_WITHIN))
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
        elif not names:
            raise Unreadable("it has no header. Name the columns in its first line.")
        elif any(cells[len(names) :]):
            yield number, Unreadable(f"it has {len(cells)} cells, and the header {len(names)}.")
        else:
            record = {
                "step" if name.lower() == "step" else name: _cell(cell, delimiter)
                for name, cell in zip(names, cells)
                if name and cell.lower() not in _EMPTY_CELLS  # pandas' index has no name
            }
            if record.keys() - {"step"}:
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
    if tensor := _TENSOR.fullmatch(text):
        text = tensor[1]
    if delimiter != "," and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    return number_or_text(text)
