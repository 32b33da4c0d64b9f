"""`export`: prints a run's trials as CSV or JSON."""

from __future__ import annotations

import csv
import json
import re
import sys
from argparse import Namespace
from typing import Any

import attrs

from ...model.results import Result
from ...record import Reader
from ..finding import find_run
from ..json_output import trial_json

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_FORMULA_MARKS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # some locales run the wide forms too
_SPREAD = ("parameters", "metrics")  # each key gets a column


def export(arguments: Namespace) -> None:
    with Reader(find_run(arguments.run)) as reader:
        (_write_csv if arguments.format == "csv" else _write_json)(reader)


def _write_json(reader: Reader) -> None:
    before = "["
    for result in reader.results():
        sys.stdout.write(f"{before}\n{json.dumps(trial_json(result))}")
        before = ","
    print("[]" if before == "[" else "\n]")


def _write_csv(reader: Reader) -> None:
    plain = [f.name for f in attrs.fields(Result) if f.name not in (*_SPREAD, "intermediate")]
    rows = [trial_json(row.to_result(())) for row in reader.trials()]
    spread = [
        (field, key)
        for field in _SPREAD
        for key in dict.fromkeys(key for row in rows for key in row[field])
    ]
    writer = csv.writer(sys.stdout)
    writer.writerow([*plain, *(f"{field}.{key}" for field, key in spread)])
    for row in rows:
        row["warnings"] = "\n".join(row["warnings"])
        values = [row[name] for name in plain] + [row[field].get(key) for field, key in spread]
        writer.writerow(map(cell, values))


def cell(value: Any) -> str:
    """A quote mark goes before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    runs = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_MARKS)
    return f"'{value}" if runs and not _NUMBER.fullmatch(value) else value
