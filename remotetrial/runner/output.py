"""What a keeper writes for its trial: logs without secrets, and one stream of reports."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable

from . import files
from .metrics import LineReader, PatternReader, read_metric_file
from .thinning import Thinner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .wire import Message

SHORTEST_SECRET = 6  # hiding a shorter value, such as "1", would shred the log
MOST_REPORTS, MOST_REPORT_BYTES = 100_000, 4 << 20  # further ones are thinned
_THIN_EVERY = 0.1
_TAIL = 16 << 10
_MOST_UNWRITTEN = 1 << 20
_THINNED = (
    "it reports very often, so from now on only each metric's latest, lowest and highest report "
    "is kept, ten times a second."
)


class Redactor:
    """Replaces secrets in a stream, also when one is split between two reads."""

    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {
            os.fsencode(spelling)
            for secret in secrets
            if len(secret) >= SHORTEST_SECRET
            for spelling in (secret, json.dumps(secret)[1:-1])
        }
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets))) if spellings else None
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        if self._pattern is None:
            return data
        data = self._held + data
        cut = next(
            at
            for at in range(max(0, len(data) - len(self._secrets[0]) + 1), len(data) + 1)
            if any(secret.startswith(data[at:]) for secret in self._secrets)
        )
        for match in self._pattern.finditer(data):
            if match.start() < cut < match.end():
                cut = match.start()
        self._held = data[cut:]
        return self.whole(data[:cut])

    def whole(self, data: bytes) -> bytes:
        return self._pattern.sub(b"***", data) if self._pattern else data

    def close(self) -> bytes:
        held, self._held = self._held, b""
        return self.whole(held)


class Output:
    """One attempt's streams. A file is made with its first byte, so a silent trial costs none."""

    def __init__(self, attempt: str, secrets: list[str], pattern: str | None) -> None:
        self._attempt = attempt
        self._secrets = secrets
        self._pattern = pattern
        self._fds: dict[str, int] = {}
        self._logs: dict[str, tuple[Redactor, PatternReader | None]] = {}
        self._lines: LineReader | None = None
        self._metrics_read = 0
        self._reports = self._steps = 0
        self._thinner: Thinner | None = None
        self._thinned_at = 0.0
        self.sizes: dict[str, int] = {}
        self.tails: dict[str, bytes] = {}
        self.unwritten = b""  # reports that a full disk has refused so far
        self.write_error: str | None = None

    def log(self, stream: str, data: bytes, *, has_metrics: bool) -> None:
        if stream not in self._logs:
            reader = PatternReader(self._pattern) if self._pattern and has_metrics else None
            self._logs[stream] = Redactor(self._secrets), reader
        redactor, reader = self._logs[stream]
        if reader:
            self._report(reader.feed(data))
        self._log(stream, redactor.feed(data))

    def _log(self, stream: str, data: bytes) -> None:
        self.tails[stream] = (self.tails.get(stream, b"") + data[-_TAIL:])[-_TAIL:]
        self._write(stream, data)

    def read_metrics(self) -> bool:
        """Takes in a piece of what the trial appended. Says whether there was any."""
        if self._thinner and time.monotonic() - self._thinned_at >= _THIN_EVERY:
            self._thinned_at = time.monotonic()
            self._store(self._thinner.take())
        try:
            data = files.read(self._attempt + ".metrics", self._metrics_read)
        except OSError:
            return False
        self._lines = self._lines or LineReader()
        self._metrics_read += len(data)
        self._report(self._lines.feed(data))
        return bool(data)

    def close(self, metric_file: str | None, *, durable: bool) -> None:
        for stream, (redactor, reader) in self._logs.items():
            self._log(stream, redactor.close())
            if reader:
                self._report(reader.close())
        while self.read_metrics():
            pass
        if self._lines:
            self._report(self._lines.close())
            with contextlib.suppress(OSError):
                os.unlink(self._attempt + ".metrics")
        if metric_file:
            for report in read_metric_file(metric_file):
                self._report([report])
        if self._thinner:
            self._store(self._thinner.take())
        for fd in self._fds.values():
            with contextlib.suppress(OSError):
                if durable:
                    os.fsync(fd)
                os.close(fd)

    def _report(self, reports: list[Message]) -> None:
        kept = []
        for report in reports:
            if "ask" in report:
                kept.append(report)
            elif "problem" in report:
                kept.append({"problem": _hide_beginnings(report["problem"], self._secrets)})
            elif self._thinner:
                self._thinner.add(report)
            elif self._reports < MOST_REPORTS and self.sizes.get("reports", 0) < MOST_REPORT_BYTES:
                self._reports += 1
                self._steps += "final" not in report
                kept.append(report)
            else:
                self._thinner = Thinner(self._steps)
                self._thinner.add(report)
                kept.append({"problem": _THINNED})
        self._store(kept)

    def _store(self, reports: list[Message]) -> None:
        if reports:
            lines = "".join(json.dumps(each) + "\n" for each in reports).encode()
            if len(self.unwritten) > _MOST_UNWRITTEN:
                lines = b""
            elif self._secrets:
                lines = _hide_in_texts(lines, Redactor(self._secrets))
            self.unwritten = self._write("reports", self.unwritten + lines)

    def _write(self, stream: str, data: bytes) -> bytes:
        """Returns what the disk refused."""
        try:
            if data and stream not in self._fds:
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                self._fds[stream] = os.open(f"{self._attempt}.{stream}", flags, 0o600)
            while data:
                count = os.write(self._fds[stream], data)
                self.sizes[stream] = self.sizes.get(stream, 0) + count
                data = data[count:]
        except OSError as error:
            self.write_error = error.strerror
        return data


def _hide_beginnings(text: str, secrets: list[str]) -> str:
    """An excerpt can cut a secret short, so the text ends where one begins."""
    for secret in secrets:
        if len(secret) >= SHORTEST_SECRET and secret[:SHORTEST_SECRET] in text:
            text = text.partition(secret[:SHORTEST_SECRET])[0] + "***"
    return text


def _hide_in_texts(lines: bytes, redactor: Redactor) -> bytes:
    """Only inside JSON strings: a secret of digits must not break a number that contains it."""
    return re.sub(rb'"[^"\\]*(?:\\.[^"\\]*)*"', lambda text: redactor.whole(text[0]), lines)
