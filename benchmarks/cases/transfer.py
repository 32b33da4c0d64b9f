"""Moving files: beside rsync over the same sshd, and beside trials on a slow link."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import psutil

from ..contenders import Work, ours
from ..lab import PATH, Lab
from ..options import Options
from ..results import US, Absent, Table, Target, Unmeasured

RSYNC = "rsync"
_AS_DATA = f"{US}, as `data`"


def transfer(options: Options) -> Iterator[Table]:
    """One large file, and many small ones at 50 ms: up as a whole run, and down as `fetch`."""
    kinds = {
        "A 400 MB file": (0, 1, options.size(400, 4) * 10**6),
        "1,000 files of 4 kB at 50 ms": (0.05, options.size(1000, 20), 4000),
    }
    for title, (round_trip, count, size) in kinds.items():
        for way, names in (("up", (RSYNC, US, _AS_DATA)), ("down", (RSYNC, US))):
            table = Table(f"{title}, {way}", "s", "lower", RSYNC)
            table.targets = [Target(name, "at most", 1.5, RSYNC) for name in names[1:]]
            measures = {name: partial(_move, name, way, round_trip, count, size) for name in names}
            yield table.measure(options.chosen(measures), options.rounds_or(3))


def _move(name: str, way: str, round_trip: float, count: int, size: int) -> float:
    if name == RSYNC and not shutil.which("rsync", path=PATH):
        raise Absent("install the system's package `rsync`")
    with Lab(round_trip) as lab:
        files, copy = (lab.code if way == "up" else lab.folder) / "files", lab.folder / "copy"
        _write(files, count, size)
        if name == RSYNC:
            ends = (files, f"gpu0:{copy}") if way == "up" else (f"gpu0:{files}", copy)
            return _time(lab, ["rsync", "-a", "-e", f"ssh -F {lab.ssh_config}", *map(str, ends)])
        if way == "up":
            keys = {"data": ["files"]} if name == _AS_DATA else {}
            return _time(lab, ours(lab, Work(["ls", "files/0"], 1, 1), **keys))
        _time(lab, ours(lab, Work(["mv", str(files), "{{output_dir}}"], 1, 1)))
        return _time(lab, ["remotetrial", "fetch", "0", "-o", str(copy)])


def _write(folder: Path, count: int, size: int) -> None:
    folder.mkdir()
    for number in range(count):
        (folder / str(number)).write_bytes(os.urandom(size))
    os.sync()


def _time(lab: Lab, argv: Sequence[str]) -> float:
    lab.start(argv)
    lab.process.wait()
    took = time.time() - lab.typed
    lab.finish()
    return took


def crowded(options: Options) -> Iterator[Table]:
    """The gap between trials while eight downloads share a link of 2 MB/s."""
    count = options.size(20, 10)

    def measure() -> float:
        with Lab(0.02, rate=2 * 10**6) as lab:
            stamp = f"date +%s.%N >>{lab.board}/clock"
            save = 'head -c 20000000 /dev/urandom >"$REMOTETRIAL_OUTPUT_DIR/model"'
            work = Work(["sh", "-c", f"{stamp}; {save}; sleep 0.5; {stamp}"], count + 5, slots=1)
            # With a seed it sends no trial ahead, so each gap is a round trip on the busy link.
            search = {"name": "tpe", "seed": 0}
            keys = {
                "search": search,
                "goal": "minimize",
                "metric_pattern": "^$",
                "artifacts": ["*"],
            }
            lab.start(ours(lab, work, **keys))
            lab.until(lambda: len(lab.lines()) > 2 * count, patience=400)
            times = list(map(float, lab.lines()))
        return statistics.median(times[2 * n + 2] - times[2 * n + 1] for n in range(8, count))

    table = Table("Gap between trials with eight downloads at 2 MB/s", "s", "lower")
    table.targets = [Target(US, "at most", 0.5)]
    yield table.measure({US: measure}, options.rounds_or(2))


def poor(options: Options) -> Iterator[Table]:
    """Whole runs on poor links: many files at 1 Mbit/s, and a download that is cut every 10 s."""

    def many() -> float:
        with Lab(0.02, rate=125_000) as lab:
            count = options.size(50_000, 200)
            _write(lab.code / "files", count, 10)
            lab.start(ours(lab, Work(["ls", f"files/{count - 1}"], 1, 1)))
            lab.finish(600)
            return time.time() - lab.typed

    def cut() -> float:
        with Lab(0.02, rate=4 * 10**6) as lab:
            _write(files := lab.folder / "files", 3, options.size(20, 1) * 10**6)
            work = Work(["cp", "-r", str(files), "{{output_dir}}"], 1, 1)
            lab.start([*ours(lab, work, artifacts=["files"]), "--dir", str(lab.folder / "run")])
            cuts = 0

            def has_ended() -> bool:
                nonlocal cuts
                if time.time() - lab.typed > 10 * (cuts + 1):
                    cuts += 1
                    _end_logins(lab)
                return lab.process.poll() is not None

            lab.until(has_ended, patience=200)
            took, names = time.time() - lab.typed, os.listdir(files)
            copy = next((lab.folder / "run").rglob("files"), lab.code)
            if filecmp.cmpfiles(files, copy, names, shallow=False)[0] != names:
                raise Unmeasured("the artifacts did not arrive whole")
            return took

    measures = {"50,000 files up at 1 Mbit/s": many, "60 MB down at 4 MB/s, cut every 10 s": cut}
    yield Table("A run on a poor link", "s", "lower").measure(measures, options.rounds_or(1))


def _end_logins(lab: Lab) -> None:
    for process in psutil.Process(lab.servers["gpu0"].pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name().startswith("sshd"):
                process.kill()
