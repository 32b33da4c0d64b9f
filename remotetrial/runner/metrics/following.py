"""Follows the files that `metric_file` names while a trial runs.

The result depends only on the files as the trial leaves them, never on when we looked. An event
file only grows, so it is read once. A text file may be written anew at any time, so it is read
whole whenever it has changed, and once more at the end.
"""

from __future__ import annotations

import contextlib
import glob
import heapq
import itertools
import os
import re
import stat
import time
from array import array
from collections import defaultdict

from .. import files
from . import tables
from .events import Event, EventFile, is_event_file
from .intake import Intake
from .reports import counted
from .rows import Rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator
    from typing import TypeAlias

    from ..protocol import Entry, MetricsRead, ReadMetrics

    Files: TypeAlias = dict[str, os.stat_result]  # by path in the output folder

MOST_FILES = 10_000
_SLICE = 0.05  # seconds of reading, after which the trial's pipes get their turn
_PAUSE = 0.2
_SHARE = 0.05  # of a core, for finding files and for reading text again
# `checkpoint-500/state.json` and `checkpoint-1000/state.json` are one file at two times.
_STAGE = re.compile(r"(?:checkpoint|ckpt|epoch|step|iter(?:ation)?)[-_=]?(\d+)/?", re.IGNORECASE)


class _Text:
    """One pass over text files. It leaves out the rows that a file's earlier stage has given."""

    def __init__(self, folder: str, metric: str | None) -> None:
        self.rows = Rows(metric)
        self._folder = folder
        self._metric = metric
        self._given: dict[str, array[int]] = defaultdict(lambda: array("q"))  # hashes, by place

    def read(self, name: str, *, is_growing: bool) -> Iterator[Entry]:
        """Yields an empty record for each row that is left out, so that the caller can pause."""
        place, path = _STAGE.sub("", name), os.path.join(self._folder, name)
        given, at = self._given[place], -1
        for at, (line, record) in enumerate(
            tables.records(path, self._metric, is_growing=is_growing)
        ):
            where = f"metric_file {name}, line {line}" if line else f"metric_file {name}"
            if isinstance(record, tables.Unreadable):
                if is_growing:
                    return
                yield from self.rows.checker.problem(where, str(record))
            mark = hash(repr(record))
            if given[at : at + 1] == array("q", [mark]):
                yield {}
                continue
            given[at:] = array("q", [mark])
            if not isinstance(record, tables.Unreadable):
                yield from self.rows.read(where, place, record)
        if at < 0:
            yield from self.rows.checker.problem(f"metric_file {name}", "it holds no rows.")


class Follower:
    """Follows a trial's metric files.

    `wanted` is `metric_file`, and `folder` the trial's output folder.
    The files that are there now and were written by the time `since` are earlier attempts',
    apart from those `given`, which came with a job's code. No wildcard looks into `data`,
    the paths in a job's folder that lead to its data.
    """

    def __init__(
        self,
        folder: str,
        wanted: str,
        metric: str | None,
        since: float | None = None,
        given: Container[str] = (),
        data: Iterable[str] = (),
    ) -> None:
        self._given = given
        self._data = {os.path.join(folder, name) for name in data}
        self._folder = folder
        self._wanted = wanted
        self._metric = metric
        self._event_files: dict[str, EventFile | None] = {}  # None for a file of text
        self._event_rows = Rows(metric)
        self._text = _Text(folder, metric)
        self._sent = array("q")  # the hashes of the reports from text, so far
        self._pass: Iterator[Entry] | None = None
        self._due = 0.0
        self._has_counted = self._has_two_writers = False
        self._latest_events: dict[str, tuple[str, object, list[float]]] = {}  # by folder
        found = self._find() if since else {}
        self._earlier = {name: it for name, it in found.items() if it.st_mtime <= (since or 0)}
        self._seen = dict(self._earlier)
        self._earlier_counts = {name: self._count(name) for name in self._split(self._earlier)[1]}

    def poll(self) -> tuple[list[Entry], bool]:
        """The reports of a short while of reading, and whether more are ready."""
        began, reports = time.monotonic(), []
        if self._pass is None and began >= self._due:
            self._pass = self._look()
        for record in self._pass or ():
            if record:
                reports.append(record)
            if time.monotonic() - began > _SLICE:
                return reports, True
        self._pass = None
        return reports, False

    def _look(self) -> Iterator[Entry]:
        began = time.process_time()
        found = self._find()
        events, texts = self._split(_changed(found, self._seen))
        self._seen = found
        for name in texts:
            for record in self._text.read(name, is_growing=True):
                if "value" in record:
                    self._sent.append(hash(repr(record)))
                yield {**record, "source": "file"} if "value" in record else {}
        self._due = time.monotonic() + max(_PAUSE, (time.process_time() - began) / _SHARE)
        yield from self._read_events(events)

    def close(self, *, was_cut_short: bool = False) -> Iterator[Entry]:
        """The rest of the reports. A trial that `was_cut_short` is not expected to leave files."""
        yield from filter(None, self._pass or ())
        found = self._find()
        fresh = _changed(found, self._earlier)
        stale = {name: about for name, about in found.items() if name not in fresh}
        stale = {name: about for name, about in stale.items() if not self._is_given(name)}
        yield from self._read_last(fresh, was_cut_short)
        if was_cut_short:
            return
        doubts = []
        if stale and not self._has_counted:
            yield from self._read_last(stale, was_cut_short)
            doubts += [f"only an earlier attempt wrote {next(iter(stale))}."] * self._has_counted
        for name, count in self._earlier_counts.items():
            has_grown = name in fresh and fresh[name].st_size > self._earlier[name].st_size
            if has_grown and count and count == self._count(name):
                doubts.append(f"the last value in {name} is from an earlier attempt.")
            elif has_grown and count and self._is_given(name) and count < self._count(name):
                doubts.append(f"{name} came with the code, so its first reports may be old.")
        if not (found or self._sent or self._has_counted):
            doubts.append(self._absence())
        if self._has_two_writers:
            doubts.append("two event files differ at the same step. Let only rank 0 write.")
        if len(found) >= MOST_FILES:
            doubts.append(f"it matches over {MOST_FILES:,} files, and the rest were not read.")
        for doubt in doubts:
            yield {"problem": f"metric_file {self._wanted}: {doubt}"}

    def _is_given(self, name: str) -> bool:
        """So is all that lies behind a given link, such as one that `setup` made to a dataset."""
        above = itertools.accumulate(name.split("/")[:-1], os.path.join)
        return name in self._given or any(
            each in self._given and os.path.islink(os.path.join(self._folder, each))
            for each in above
        )

    def _read_last(self, found: Files, was_cut_short: bool) -> Iterator[Entry]:
        events, texts = self._split(found)
        yield from filter(None, self._read_events(events))
        for name in events:
            file = self._event_files[name]
            if file and file.damage is not None:
                what = f"it is damaged at byte {file.damage:,}, so some values may be missing."
                yield from self._event_rows.checker.problem(f"metric_file {name}", what)
            elif file and file.is_torn and not was_cut_short:
                what = "it ends in the middle of a record. Close the writer before the script ends."
                yield from self._event_rows.checker.problem(f"metric_file {name}", what)
        if not was_cut_short:
            yield from self._doubts(self._event_rows if events else None)
        for record in self._read_texts(list(texts), was_cut_short):
            if "value" in record:
                self._has_counted |= bool(counted(record, self._metric))
                yield {**record, "source": "file"}
            elif "restart" in record or not was_cut_short:
                yield record

    def _read_texts(self, names: list[str], is_growing: bool) -> Iterator[Entry]:
        """What the files hold beyond what was sent. If they begin otherwise, they are sent anew."""

        def whole() -> Iterator[Entry]:
            text = _Text(self._folder, self._metric)
            for name in names:
                yield from filter(None, text.read(name, is_growing=is_growing))
            yield from self._doubts(text.rows)

        agreed, problems, records = 0, [], whole()
        while agreed < len(self._sent) and (record := next(records, None)):
            if "problem" in record:
                problems.append(record)
            elif hash(repr(record)) == self._sent[agreed]:
                self._has_counted |= bool(counted(record, self._metric))
                agreed += 1
            else:
                break
        if agreed == len(self._sent):
            yield from problems
            yield from records
        elif any("value" in record for record in whole()):
            yield {"restart": "file"}
            yield from whole()
        else:  # they were removed or spoilt, so what was read before is all there is
            self._has_counted = True
            yield {"problem": f"metric_file {self._wanted}: it was gone or unreadable at the end."}
        self._sent = array("q")

    def _read_events(self, found: Files) -> Iterator[Entry]:
        """Several files' events come in the order in which they were written."""

        def read(name: str, file: EventFile) -> Iterator[tuple[Event, str]]:
            with contextlib.suppress(OSError):  # the trial has removed it
                yield from ((event, name) for event in file.read(found[name].st_size))

        sources = [read(name, file) for name in found if (file := self._event_files[name])]
        for event, name in heapq.merge(*sources, key=lambda pair: pair[0].time):
            if not event.scalars:
                yield {}
                continue
            record = {"value": event.scalars, "step": event.step}
            for report in self._event_rows.read(f"metric_file {name}", _folder_of(name), record):
                if numbers := counted(report, self._metric):
                    self._has_counted = True
                    self._note_writer(name, (event.step, *event.scalars), numbers)
                yield {**report, "source": "events"}

    def _note_writer(self, name: str, point: object, numbers: list[float]) -> None:
        """Notices when each of a script's processes writes its own event file into one folder."""
        earlier = self._latest_events.get(_folder_of(name))
        if earlier and earlier[0] != name and earlier[1] == point and earlier[2] != numbers:
            self._has_two_writers = True
        self._latest_events[_folder_of(name)] = name, point, numbers

    def _doubts(self, rows: Rows | None) -> Iterator[Entry]:
        for doubt in rows.doubts() if rows else ():
            yield {"problem": f"metric_file {self._wanted}: {doubt}"}

    def _count(self, name: str) -> int:
        records = _Text(self._folder, self._metric).read(name, is_growing=False)
        return sum(bool(counted(record, self._metric)) for record in records)

    def _split(self, found: Files) -> tuple[Files, Files]:
        """The event files and the others. Of the others, those that were written last come last."""
        events: Files = {}
        texts: Files = {}
        for name, about in found.items():
            path = os.path.join(self._folder, name)
            with contextlib.suppress(OSError):
                if not self._event_files.get(name):
                    self._event_files[name] = EventFile(path) if is_event_file(path) else None
            (events if self._event_files.get(name) else texts)[name] = about
        latest: dict[str, int] = {}
        for name, about in texts.items():
            place = _STAGE.sub("", name)
            latest[place] = max(about.st_mtime_ns, latest.get(place, 0))

        def order(name: str) -> tuple[int, str, list[float]]:
            place = _STAGE.sub("", name)
            return latest[place], place, [*map(float, _STAGE.findall(name)), float("inf")]

        return events, {name: texts[name] for name in sorted(texts, key=order)}

    def _find(self) -> Files:
        found: Files = {}
        identities = set()  # a link such as `latest` gives a file a second name
        for path in self._paths():
            with contextlib.suppress(OSError):
                about = os.stat(path)
                # Opening a named pipe would wait for ever.
                if stat.S_ISREG(about.st_mode) and os.path.realpath(path) not in identities:
                    identities.add(os.path.realpath(path))
                    found[os.path.relpath(path, self._folder)] = about
            if len(found) == MOST_FILES:
                break
        return found

    def _paths(self) -> Iterator[str]:
        whole = os.path.join(self._folder, self._wanted)
        matches: Iterable[str] = [whole]
        if "*" in self._wanted and not os.path.lexists(whole):
            parts = [part for part in self._wanted.split("/") if part != "."]
            matches = sorted(self._matches(self._folder, parts))
        for path in matches:
            yield path
            for parent, _, names in os.walk(path):
                yield from (f"{parent}/{name}" for name in sorted(names) if "tfevents" in name)

    def _matches(self, path: str, parts: list[str]) -> Iterator[str]:
        """As a recursive `glob`, which could not be kept out of `data`."""
        if path in self._data:
            return
        if not parts:
            yield path
            return
        first, rest, inside = parts[0], parts[1:], glob.escape(path) + "/"
        if first == "**":
            yield from self._matches(path, rest)
            for each in glob.glob(inside + ("*/" if rest else "*")):
                yield from self._matches(each.rstrip("/" + os.sep), parts)
        else:
            for each in glob.glob(inside + "*".join(map(glob.escape, first.split("*")))):
                yield from self._matches(each, rest)

    def _absence(self) -> str:
        path = os.path.join(self._folder, self._wanted)
        if os.path.isdir(path):
            return "this folder holds no TensorBoard event file."
        if os.path.exists(path):
            return "it is not a regular file."
        return "the trial did not write it. The path starts at the output folder."


def read_again(folder: str, request: ReadMetrics) -> MetricsRead:
    """What the files in the output folder of a trial that has ended say."""
    intake = Intake(request["secrets"], request["metric"])
    follower = Follower(folder, request["wanted"], request["metric"], request["since"])
    entries = follower.close(was_cut_short=request["was_cut_short"])
    lines = intake.add(entries, "file") + intake.thinned()
    return {
        "reports": lines.decode(),
        "warnings": intake.warnings,
        "files": files.likely_metric_files(folder),
        "has_outputs": bool(files.names(folder)),
        "has_value": bool(intake.counted),
    }


def _changed(now: Files, before: Files) -> Files:
    def version(about: os.stat_result | None) -> object:
        return about and (about.st_ino, about.st_size, about.st_mtime_ns)

    return {
        name: about for name, about in now.items() if version(about) != version(before.get(name))
    }


def _folder_of(name: str) -> str:
    return os.path.dirname(name) or "."
