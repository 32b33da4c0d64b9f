"""What a keeper writes for its trial: logs without secrets, and one stream of reports."""

from __future__ import annotations

import contextlib
import os
import time

from .. import files
from ..metrics.calls import CallReader
from ..metrics.intake import Intake
from ..redaction import Redactor
from .crashes import Tracebacks, after_traceback_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from ..metrics.following import Follower
    from ..metrics.printed import PrintedReader
    from ..protocol import Entry

_THIN_EVERY = 0.1
_TAIL = 16 << 10
_MOST_UNWRITTEN = 1 << 20


class Output:
    """One attempt's streams. A file is made with its first byte, so a silent trial costs none.

    `attempt` starts their names. `spare` starts those of the files to which the trial writes its
    reports and its result when that disk is full.
    """

    def __init__(self, attempt: str, spare: str, secrets: list[str], metric: str | None) -> None:
        self._attempt = attempt
        self.spare = spare
        self._calls = attempt + ".metrics"  # the file that is being read
        self._secrets = secrets
        self._fds: dict[str, int] = {}
        self._redactors: dict[str, Redactor] = {}
        self._calls_read = 0  # bytes
        self._thinned_at = 0.0
        self._faulty: set[str] = set()  # sources whose reader has raised
        self.calls = CallReader()
        self.printed: PrintedReader | None = None
        self.follower: Follower | None = None
        self.intake = Intake(secrets, metric)
        self.tracebacks = Tracebacks()
        self.sizes: dict[str, int] = {}
        self.tails: dict[str, bytes] = {}
        self.unwritten = b""  # reports that a full disk has refused so far
        self.write_error: str | None = None

    def log(self, stream: str, data: bytes) -> None:
        if stream not in self._redactors:
            self._redactors[stream] = Redactor(self._secrets)
        self._log(stream, self._redactors[stream].feed(data))

    def log_and_search(self, chunks: dict[str, bytes], first: str | None) -> None:
        """For the two streams in which `metric_pattern` is sought. See `PrintedReader.feed`."""
        assert self.printed is not None
        chunks = {stream: data for stream, data in chunks.items() if data}
        if len(chunks) == 1:  # a report behind a traceback must not be taken for one before it
            [(stream, data)] = chunks.items()
            if 0 < (cut := after_traceback_line(data)) < len(data):
                self.log_and_search({stream: data[:cut]}, first)
                chunks = {stream: data[cut:]}
        with self._reading("log"):
            self._report(self.printed.feed(chunks, first), "log")
        for stream, data in chunks.items():
            self.log(stream, data)

    def _log(self, stream: str, data: bytes) -> None:
        if not data:
            return
        before = self.tails.get(stream, b"")
        if self.tracebacks.feed(stream, before, data):
            self._read_calls()
            self.tracebacks.reports_before = self.intake.counted
        self.tails[stream] = (before + data[-_TAIL:])[-_TAIL:]
        self._write(stream, data)

    def read_metrics(self) -> bool:
        """Takes in a piece of what the trial wrote to files. Says whether there may be more."""
        if time.monotonic() - self._thinned_at >= _THIN_EVERY:
            self._thinned_at = time.monotonic()
            self._store(self.intake.thinned())
        has_more = False
        if self.follower:
            with self._reading("file"):
                reports, has_more = self.follower.poll()
                self._report(reports, "file")
        return self._read_calls() or has_more

    def _read_calls(self) -> bool:
        spare, data = self.spare + ".metrics", b""
        has_moved = self._calls != spare and os.access(spare, os.F_OK)
        with contextlib.suppress(OSError):
            data = files.read(self._calls, self._calls_read)
        if has_moved and not data:
            self._calls, self._calls_read = spare, 0
            self.calls.drop_open_line()
            return True
        if not data:
            return False
        self._calls_read += len(data)
        with self._reading("call"):
            self._report(self.calls.feed(data), "call")
        return bool(data)

    def close_logs(self) -> None:
        """Reads the rest of what the trial printed and reported."""
        for stream, redactor in self._redactors.items():
            self._log(stream, redactor.close())
        while self._read_calls():
            pass
        if self._calls_read:
            with self._reading("call"):
                self._report(self.calls.close(), "call")
            for path in {self._calls, self._attempt + ".metrics"}:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def close(self, *, durable: bool, was_cut_short: bool) -> None:
        if self.printed:
            with self._reading("log"):
                self._report(self.printed.close(), "log")
        if self.follower:
            with self._reading("file"):
                self._report(self.follower.close(was_cut_short=was_cut_short), "file")
        self._store(self.intake.thinned())
        if durable and self.sizes.get("reports"):
            with contextlib.suppress(OSError):
                self._fds["reports"] = os.open(self._attempt + ".reports", os.O_WRONLY)
        for fd in self._fds.values():
            for step in (os.fsync, os.close) if durable else (os.close,):
                try:
                    step(fd)
                except OSError as error:  # NFS tells of a full disk only now
                    self.write_error = error.strerror

    @contextlib.contextmanager
    def _reading(self, source: str) -> Iterator[None]:
        """A fault in one of our readers must not end the keeper, and with it the trial."""
        try:
            yield
        except Exception as error:
            if source not in self._faulty:
                self._faulty.add(source)
                text = f"some of its reports were skipped, by a fault in remotetrial: {error!r}"
                self._report([{"problem": text}], source)

    def note(self, entries: Iterable[Entry]) -> None:
        """For those that are no reports."""
        self._report(entries, "run")

    def _report(self, records: Iterable[Entry], source: str) -> None:
        self._store(self.intake.add(records, source))

    def _store(self, lines: bytes) -> None:
        if lines:
            kept = b"" if len(self.unwritten) > _MOST_UNWRITTEN else lines
            self.unwritten += kept
            self._write_reports()

    def _write_reports(self) -> None:
        """Closes the file each time, since NFS may refuse a write no sooner than that."""
        size = self.sizes.get("reports", 0)
        try:
            fd = os.open(self._attempt + ".reports", os.O_WRONLY | os.O_CREAT, 0o600)
            with open(fd, "wb") as file:
                file.seek(size)
                file.write(self.unwritten)
        except OSError as error:
            self.write_error = error.strerror
        else:
            self.sizes["reports"], self.unwritten = size + len(self.unwritten), b""

    def _write(self, stream: str, data: bytes) -> None:
        try:
            if stream not in self._fds:
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                self._fds[stream] = os.open(f"{self._attempt}.{stream}", flags, 0o600)
            while data:
                count = os.write(self._fds[stream], data)
                self.sizes[stream] = self.sizes.get(stream, 0) + count
                data = data[count:]
        except OSError as error:
            self.write_error = error.strerror
