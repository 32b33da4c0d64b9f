"""Nevergrad takes a pool's executor as it is.

python minimize.py [HOST,HOST or machines.yml]
"""

import math
import sys

import nevergrad as ng

import remotetrial as rt


def loss(x, y):
    try:
        return (x - 1) ** 2 + math.log(y) ** 2
    except ValueError:
        return 1e3  # Nevergrad ends at the first exception, so a bad point gets a penalty


if __name__ == "__main__":
    space = ng.p.Instrumentation(x=ng.p.Scalar(init=0.0), y=ng.p.Scalar(init=2.0))
    space.random_state.seed(0)
    with rt.Pool(sys.argv[1] if sys.argv[1:] else "local") as pool:
        optimizer = ng.optimizers.OnePlusOne(space, budget=40, num_workers=max(1, pool.slots()))
        best = optimizer.minimize(loss, executor=pool.executor(), batch_mode=False)
    print(f"best={loss(**best.kwargs):.4f} with {best.kwargs}")
