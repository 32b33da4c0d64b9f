"""Runs trials from asyncio, and stops the ones that diverge as soon as they report it.

python early_stopping.py [HOST,HOST or machines.yml]
"""

import asyncio
import sys
import time

import remotetrial as rt


def descend(lr):
    """Gradient descent on x squared, which diverges when lr is over 1."""
    x = 5.0
    for step in range(30):
        x -= lr * 2 * x
        rt.report(x * x, step=step)
        time.sleep(0.1)  # stands for an epoch
    return x * x


async def main(machines):
    async with rt.Dispatcher(machines) as dispatcher:
        submitted = [dispatcher.submit(descend, {"lr": lr}) for lr in (0.01, 0.1, 1.5, 3.0)]
        trials = {trial.number: trial for trial in submitted}
        async for event in dispatcher.events(until_idle=True):
            if event.kind == "report" and event.report.value > 100:
                trials[event.trial].cancel()
            elif event.kind == "ended":
                result = event.result
                print(f"lr={result.parameters['lr']} {result.state} with {result.value:.3g}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else "local"))
