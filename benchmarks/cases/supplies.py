"""What `requirements` and `data` cost once a machine has them."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tests.supplies.index import wheel

from ..contenders import Work, ours
from ..lab import Lab
from ..options import Options
from ..results import Table, Target

_NEITHER = "neither key"


def supplies(options: Options) -> Iterator[Table]:
    """The first trial's start in a later run, with `requirements` or 100,000 files of `data`."""
    count = options.size(100_000, 500)
    with Lab() as lab:
        with zipfile.ZipFile(wheel(lab.folder / "wheels", "big", "1"), "a") as archive:
            for number in range(count // 20):  # as many as scikit-learn, SciPy and NumPy have
                archive.writestr(f"big_parts/{number}.txt", "")
        _write_files(lab.folder / "many", count)
        _write_files(lab.folder / "few", 100)
        packages = ["--no-index", f"--find-links={lab.folder}/wheels", "big"]
        keys: dict[str, dict[str, Any]] = {
            _NEITHER: {},
            "requirements and 100 files": {"requirements": packages, "data": {"d": "../few"}},
            f"{count:,} files": {"data": {"d": "../many"}},
        }

        def start(name: str) -> float:
            work = Work(["sh", "-c", f"date +%s.%N >{lab.board}/clock"], 1, 1)
            lab.start(ours(lab, work, **keys[name]))
            lab.finish(900)
            return float(lab.lines()[0]) - lab.typed

        first = Table("The first trial's start in a first run", "s", "lower")
        first.measure({name: partial(start, name) for name in keys}, 1)
        later = Table("The same in a later run", "s", "lower")
        later.measure({name: partial(start, name) for name in keys}, options.rounds_or(5))
    added = Table("What the keys add to a later run", "s", "lower")
    for name, most in zip(list(keys)[1:], (1, 3), strict=True):
        pairs = zip(later.rows.get(name, ()), later.rows.get(_NEITHER, ()), strict=False)
        added.rows[name] = [with_key - without for with_key, without in pairs]
        added.targets.append(Target(name, "at most", most))
    yield from (first, later, added)


def _write_files(folder: Path, count: int) -> None:
    for number in range(count):
        (path := folder / str(number // 1000) / f"{number}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(os.urandom(64))
