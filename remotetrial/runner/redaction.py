"""Keeps the values of secrets out of logs, reports and warnings."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable

SHORTEST_SECRET = 6  # hiding a shorter value, such as "1", would shred the log
_JSON_TEXT = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')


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

    def excerpt(self, text: str) -> str:
        """An excerpt can cut a secret short, so the text ends where one begins."""
        for secret in self._secrets:
            beginning = os.fsdecode(secret)[:SHORTEST_SECRET]
            if beginning in text:
                text = text.partition(beginning)[0] + "***"
        return text

    def in_json(self, line: bytes) -> bytes:
        """Only inside strings: a secret of digits must not break a number that contains it."""
        return _JSON_TEXT.sub(lambda text: self.whole(text[0]), line) if self._pattern else line
