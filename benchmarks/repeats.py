"""How often a search on a noisy function names the truly best point, with and without `repeat`.

The space has 20 points whose true values are 0.01 apart, and each trial adds normal noise of
0.02. Searches use the product's own sampler and ranking, with no machines.
"""

from __future__ import annotations

import asyncio
import contextlib
from random import Random
from typing import Any

from remotetrial.config import read_search
from remotetrial.model.points import standings
from remotetrial.record.rows import TrialRow
from remotetrial.search import Point, explorer_for

SEARCHES, NOISE = 100, 0.02
POINTS, SEEDS = list(range(20)), list(range(5))
CASES: dict[str, dict[str, Any]] = {
    "one seed": {"space": {"x": POINTS, "seed": 0}},
    "5 seeds in `space`": {"space": {"x": POINTS, "seed": SEEDS}},
    "5 seeds in `repeat`": {"space": {"x": POINTS}, "repeat": {"seed": SEEDS}},
}


def objective(search: int, x: int, seed: int) -> float:
    return 0.7 + 0.01 * x + Random(f"{search}/{x}/{seed}").gauss(0, NOISE)


async def finds_the_best(search: int, sampler: str, space: Any, **keys: Any) -> bool:
    """TPE gets 15 points, or 75 trials where the seed is one of its parameters."""
    if sampler == "tpe":
        keys |= {"trials": 75 if space.get("seed") else 15}
    algorithm = {"name": sampler, "seed": search}
    settings = read_search(space, {"goal": "maximize", "search": algorithm, **keys})[1]
    explorer = explorer_for(settings, compat=False, label="benchmark", notify=print)
    rows: list[TrialRow] = []
    most = (settings.trials or 10**6) * settings.criteria.repeats
    async with contextlib.aclosing(explorer):
        while len(rows) < most and isinstance(point := await explorer.draw(), Point):
            value = objective(search, **point.parameters)
            explorer.finish(explorer.key(point.index, point.parameters), "succeeded", value)
            rows.append(
                TrialRow(
                    len(rows), 1, point.parameters, point.index, state="succeeded", value=value
                )
            )
    return bool(standings(rows, settings.criteria)[0].parameters["x"] == max(POINTS))


async def hits(sampler: str, case: str) -> int:
    return sum([await finds_the_best(each, sampler, **CASES[case]) for each in range(SEARCHES)])


if __name__ == "__main__":
    for name in ("grid", "tpe"):
        for label in CASES:
            print(f"{name:<5}{label:<20}{asyncio.run(hits(name, label))} of {SEARCHES}")
