"""The error for an optional package that is absent."""

from __future__ import annotations

from ..errors import Error


class MissingExtra(Error, ImportError):
    def __init__(self, user: str, extra: str) -> None:
        super().__init__(f"{user} needs {extra}. Install it: pip install {extra}")
