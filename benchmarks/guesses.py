"""What a learning search loses when it is left to `unattended`: the best value of 100 trials.

The functions are the usual ones of the optimisation literature. Each value is the distance from
the function's known minimum, and a cell is the median of 20 seeds, with its quartiles.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import statistics
from collections.abc import Callable, Sequence

from remotetrial.config.algorithms import Algorithm
from remotetrial.config.settings import SearchSettings
from remotetrial.model.space import FloatRange, Product
from remotetrial.search import Explorer, Point

from .results import figure, grid

TRIALS, LEFT_AFTER, SEEDS = 100, 20, 20


def branin(x: Sequence[float]) -> float:
    valley = x[1] - 5.1 / (4 * math.pi**2) * x[0] ** 2 + 5 / math.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x[0]) + 10 - 5 / (4 * math.pi)


def rosenbrock(x: Sequence[float]) -> float:
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def styblinski_tang(x: Sequence[float]) -> float:
    return sum((each**4 - 16 * each**2 + 5 * each) / 2 + 39.16616570377 for each in x)


Function = tuple[Callable[[Sequence[float]], float], list[FloatRange]]
FUNCTIONS: dict[str, Function] = {
    "Branin, 2 dimensions": (branin, [FloatRange(-5, 10), FloatRange(0, 15)]),
    "Rosenbrock, 4": (rosenbrock, [FloatRange(-2, 2)] * 4),
    "Styblinski-Tang, 6": (styblinski_tang, [FloatRange(-5, 5)] * 6),
}
WAYS = {
    "TPE, connected": ("tpe", TRIALS),
    f"TPE, left after {LEFT_AFTER} results": ("tpe", LEFT_AFTER),
    "Random search": ("random", TRIALS),
}


async def best(function: Function, sampler: str, connected: int, seed: int) -> float:
    objective, ranges = function
    space = Product({f"x{number}": each for number, each in enumerate(ranges)})
    settings = SearchSettings(space=space, sampler=Algorithm(sampler, seed), goal="minimize")
    explorer, values = Explorer(settings, compat=False, label="benchmark", notify=print), []
    async with contextlib.aclosing(explorer):
        for _ in range(connected):
            point = await explorer.draw()
            assert isinstance(point, Point)
            values.append(objective(list(point.parameters.values())))
            explorer.finish(point.index, "succeeded", values[-1])
        if connected < TRIALS and (guesses := explorer.guesses()):
            await guesses.ready()
            while len(values) < TRIALS and (guess := await guesses.draw()):
                values.append(objective(list(guess.values())))
    assert len(values) == TRIALS
    return min(values)


async def main() -> None:
    lines = [["Function", *WAYS]]
    for name, function in FUNCTIONS.items():
        lines.append([name])
        for way in WAYS.values():
            bests = [await best(function, *way, seed) for seed in range(SEEDS)]
            low, middle, high = map(figure, statistics.quantiles(bests))
            lines[-1].append(f"{middle} ({low} to {high})")
    print(grid(lines))


if __name__ == "__main__":
    asyncio.run(main())
