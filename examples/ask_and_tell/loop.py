"""Keeps every slot busy for any optimiser that has `ask` and `tell`.

python loop.py [HOST,HOST or machines.yml]
"""

import concurrent.futures
import math
import random
import sys

import remotetrial as rt


class HillClimber:
    """Put Ax, scikit-optimize or your own optimiser in its place."""

    def __init__(self):
        self.best, self.lowest = {"x": 0.0, "y": 0.0}, math.inf
        self.random = random.Random(0)

    def ask(self):
        return {name: self.random.gauss(value, 0.5) for name, value in self.best.items()}

    def tell(self, point, value):
        if value < self.lowest:
            self.best, self.lowest = point, value


def loss(x, y):
    return (x - 1) ** 2 + (y + 1) ** 2


def minimize(optimiser, pool, budget):
    slots, running = max(1, pool.slots()), {}
    with pool.executor() as executor:
        while budget or running:
            while budget and len(running) < slots:
                point = optimiser.ask()
                running[executor.submit(loss, **point)] = point
                budget -= 1
            done, _ = concurrent.futures.wait(running, return_when="FIRST_COMPLETED")
            for future in done:
                value = math.inf if future.exception() else future.result()
                optimiser.tell(running.pop(future), value)


if __name__ == "__main__":
    optimiser = HillClimber()
    with rt.Pool(sys.argv[1] if sys.argv[1:] else "local") as pool:
        minimize(optimiser, pool, budget=40)
    print(f"best={optimiser.lowest:.4f} with {optimiser.best}")
