"""Keeps the values of secrets out of logs, reports and warnings."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from itertools import takewhile
from operator import eq

SHORTEST_SECRET = 6  # hiding a shorter value, such as "1", would shred the log
_SHORTEST_PIECE = 8  # a shorter piece of a secret may well be an ordinary word
_JSON_TEXT = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')


class Redactor:
    """Replaces secrets in a stream, also when one is split between two reads."""

    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {
            os.fsencode(spelling)
            for secret in secrets
            if len(secret) >= SHORTEST_SECRET
            for spelling in (secret, json.dumps(secret)[1:-1], secret.replace("'", "\\'"))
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
        """Hides long pieces of secrets too, because a message may quote only a part of a line."""
        for secret in map(os.fsdecode, self._secrets):
            text = text.replace(secret, "***")
            for start in range(len(secret) - _SHORTEST_PIECE + 1):
                while (at := text.find(secret[start : start + _SHORTEST_PIECE])) >= 0:
                    length = sum(1 for _ in takewhile(bool, map(eq, text[at:], secret[start:])))
                    text = f"{text[:at]}***{text[at + length :]}"
            for length in range(_SHORTEST_PIECE - 1, 2, -1):
                text = text.replace(f"{secret[:length]}...", "***...")
        return text

    def is_secret(self, number: object) -> bool:
        """A secret of digits can be read as a number."""
        return bool(self._secrets) and os.fsencode(str(number)) in self._secrets

    def in_json(self, line: bytes) -> bytes:
        """Only inside strings: a secret of digits must not break a number that contains it."""
        return _JSON_TEXT.sub(lambda text: self.whole(text[0]), line) if self._pattern else line
