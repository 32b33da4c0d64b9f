"""What a search costs for each trial as a run grows, beside Optuna's own TPE.

Each search is given a history, and then draws and finishes trials one at a time. The sizes take
turns, so that all meet the same noise. The target is at most 1.2x from 10,000 trials to 100,000.
With --quality, it shows what TPE's bounded history does to the best value instead.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import statistics
import sys
import time
import warnings
from collections.abc import Mapping
from random import Random

import optuna

from remotetrial.config.algorithms import Algorithm
from remotetrial.config.settings import SearchSettings
from remotetrial.model.space import FloatRange, IntRange, Product
from remotetrial.search import Explorer, Past, Point

TARGET = 1.2
ROUNDS, STEPS = 9, 10
SIZES = (1_000, 10_000, 100_000)
OPTUNA_SIZES = (1_000, 10_000)
QUALITY_TRIALS, QUALITY_SEEDS = 1_000, 5
NAMES = "abcdefgh"


def objective(parameters: Mapping[str, float]) -> float:
    return sum((value - 30) ** 2 for value in parameters.values())


def history(size: int) -> list[dict[str, float]]:
    rng = Random(0)
    return [{name: rng.uniform(0, 100) for name in NAMES} for _ in range(size)]


class Ours:
    def __init__(self, sampler: str, size: int, seed: int = 0) -> None:
        dimension = IntRange(0, 99) if sampler == "grid" else FloatRange(0, 100)
        settings = SearchSettings(
            space=Product(dict.fromkeys(NAMES, dimension)),
            sampler=Algorithm(sampler, seed),
            goal="minimize",
        )
        self.explorer = Explorer(settings, compat=False, label="benchmark", notify=print)
        self.explorer.restore(
            Past(Point(index, each), "succeeded", objective(each))
            for index, each in enumerate(history(size))
        )

    async def step(self) -> float:
        point = await self.explorer.draw()
        assert isinstance(point, Point)
        value = objective(point.parameters)
        self.explorer.finish(point.index, "succeeded", value)
        return value

    async def aclose(self) -> None:
        await self.explorer.aclose()


class Optuna:
    def __init__(self, size: int, seed: int = 0) -> None:
        self.space = dict.fromkeys(NAMES, optuna.distributions.FloatDistribution(0, 100))
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
        self.study = optuna.create_study(sampler=sampler)
        self.study.add_trials(
            optuna.trial.create_trial(params=each, distributions=self.space, value=objective(each))
            for each in history(size)
        )

    async def step(self) -> float:
        trial = self.study.ask(self.space)
        value = objective(trial.params)
        self.study.tell(trial, value)
        return value

    async def aclose(self) -> None:
        """It holds nothing but memory."""


async def seconds_per_step(search: Ours | Optuna, steps: int) -> float:
    began = time.process_time()
    for _ in range(steps):
        await search.step()
    return (time.process_time() - began) / steps


async def cost(label: str, searches: Mapping[int, Ours | Optuna], steps: int) -> float:
    """Prints each size's cost, and returns the ratio of the last two."""
    for search in searches.values():
        await search.step()  # waits until the history is taken up
    rounds = [
        [await seconds_per_step(search, steps) for search in searches.values()]
        for _ in range(ROUNDS)
    ]
    for search in searches.values():
        await search.aclose()
    for size, times in zip(searches, zip(*rounds, strict=True), strict=True):
        print(f"{label:<11}{size:>7} trials: {statistics.median(times) * 1e3:.3f} ms for each")
    ratios = [times[-1] / times[-2] for times in rounds]
    ratio = statistics.median(ratios)
    print(f"{label:<11}last ratio {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    return ratio


async def costs() -> int:
    ratios = [
        await cost(sampler, {size: Ours(sampler, size) for size in SIZES}, steps)
        for sampler, steps in [("grid", 50 * STEPS), ("random", 50 * STEPS), ("tpe", STEPS)]
    ]
    await cost("Optuna TPE", {size: Optuna(size) for size in OPTUNA_SIZES}, STEPS // 2)
    return 0 if max(ratios) <= TARGET else 1


async def quality() -> int:
    for label in ("tpe", "Optuna TPE"):
        best = []
        for seed in range(QUALITY_SEEDS):
            search = Ours(label, 0, seed) if label == "tpe" else Optuna(0, seed)
            async with contextlib.aclosing(search):
                best.append(min([await search.step() for _ in range(QUALITY_TRIALS)]))
        spread = f"{min(best):.1f} to {max(best):.1f}"
        print(f"{label:<11}best of {QUALITY_TRIALS}: {statistics.median(best):.1f} ({spread})")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", action="store_true")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sys.exit(asyncio.run(quality() if parser.parse_args().quality else costs()))
