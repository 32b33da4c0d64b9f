"""`export`: prints runs' trials as CSV or JSON."""

from __future__ import annotations

import csv
import json
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import attrs

from ...model.results import Result
from ...record import Reader, RunFolder
from ...record.describing import trial_json
from ...record.finding import find_runs

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_FORMULA_MARKS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # some locales run the wide forms too
_SPREAD = ("parameters", "metrics")  # each key gets a column
_LAST = ("warnings", "parent")  # after those, so that programs find the older columns in place


def export(arguments: Namespace) -> None:
    folders = find_runs(arguments.runs)
    if arguments.format == "csv":
        _write_csv(list(_rows(folders, with_reports=False)), with_run=len(folders) > 1)
    else:
        _write_json(_rows(folders, with_reports=True))


def _rows(folders: list[RunFolder], *, with_reports: bool) -> Iterator[dict[str, Any]]:
    for folder in folders:
        with Reader(folder) as reader:
            run = {"run": reader.meta.id} if len(folders) > 1 else {}
            for row in reader.trials():
                yield run | trial_json(
                    row.to_result(reader.intermediate(row) if with_reports else ())
                )


def _write_json(rows: Iterator[dict[str, Any]]) -> None:
    before = "["
    for row in rows:
        sys.stdout.write(f"{before}\n{json.dumps(row)}")
        before = ","
    print("[]" if before == "[" else "\n]")


def _write_csv(rows: list[dict[str, Any]], *, with_run: bool) -> None:
    elsewhere = *_SPREAD, *_LAST, "intermediate"
    plain = ["run"] * with_run + [f.name for f in attrs.fields(Result) if f.name not in elsewhere]
    spread = [
        (field, key)
        for field in _SPREAD
        for key in dict.fromkeys(key for row in rows for key in row[field])
    ]
    writer = csv.writer(sys.stdout)
    writer.writerow([*plain, *(f"{field}.{key}" for field, key in spread), *_LAST])
    for row in rows:
        row["warnings"] = "\n".join(row["warnings"])
        values = [row[name] for name in plain] + [row[field].get(key) for field, key in spread]
        writer.writerow(map(cell, values + [row[name] for name in _LAST]))


def cell(value: Any) -> str:
    """A quote mark goes before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    runs = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_MARKS)
    return f"'{value}" if runs and not _NUMBER.fullmatch(value) else value
