"""Runs the same search with and without a pruner, and prints the GPU-seconds of each.

    python compare.py [HOST,HOST or machines.yml] [--trials N] [--epoch SECONDS]

With no machines it starts simulated ones. The model is trained for real, on the CPU, and each
epoch also holds its GPU for `--epoch` seconds, as a larger model would.
"""

import argparse
import contextlib
import math
import random
import time

import remotetrial as rt
from remotetrial.testing import simulated_hosts


def train(lr, degree, epoch_seconds):
    """Fits a polynomial to a noisy sine by gradient descent. Returns the validation error."""
    rng = random.Random(0)
    points = [(x, math.sin(3 * x) + rng.gauss(0, 0.1)) for x in [n / 50 - 1 for n in range(101)]]
    rng.shuffle(points)
    weights = [0.0] * (degree + 1)

    def error(x, y):
        return sum(weight * x**power for power, weight in enumerate(weights)) - y

    for epoch in range(20):
        for x, y in points[:70]:
            slope = error(x, y)
            weights[:] = [w - lr * slope * x**power for power, w in enumerate(weights)]
        loss = sum(error(x, y) ** 2 for x, y in points[70:]) / len(points[70:])
        time.sleep(epoch_seconds)
        rt.report(loss, step=epoch)
    return loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("machines", nargs="?")
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--epoch", type=float, default=0.2)
    options = parser.parse_args()

    space = {
        "lr": {"loguniform": [1e-4, 0.3]},
        "degree": {"int": [1, 9]},
        "epoch_seconds": options.epoch,
    }
    with contextlib.ExitStack() as stack:
        machines = options.machines or stack.enter_context(simulated_hosts(2, gpus=2))
        pool = stack.enter_context(rt.Pool(machines))
        for pruner in (None, "median"):
            search = pool.search(
                train,
                space,
                search={"name": "random", "seed": 0},  # the same points both times
                pruner=pruner,
                trials=options.trials,
                goal="minimize",
                gpus=1,
            ).wait()
            trials = search.trials
            held = sum((t.ended - t.started).total_seconds() * len(t.gpus) for t in trials)
            pruned = sum(trial.state == "pruned" for trial in trials)
            print(f"{pruner=} {pruned=} gpu_seconds={held:.1f} best={search.best.value:.5f}")


if __name__ == "__main__":
    main()
