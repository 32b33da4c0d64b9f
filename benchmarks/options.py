"""What the user chose for a run of the benchmarks."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import attrs

T = TypeVar("T")


@attrs.frozen(kw_only=True)
class Options:
    peers: Path
    quick: bool = False
    rounds: int | None = None
    round_trips: tuple[int, ...] = (0, 50)  # in milliseconds
    without: tuple[str, ...] = ()

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def rounds_or(self, usual: int) -> int:
        return self.rounds or self.size(usual, 1)

    def chosen(self, contenders: Mapping[str, T]) -> dict[str, T]:
        return {
            name: each
            for name, each in contenders.items()
            if not any(word.lower() in name.lower() for word in self.without)
        }
