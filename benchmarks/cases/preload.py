"""What `preload` saves a script that imports torch."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

from ..contenders import Work, ours
from ..lab import Lab
from ..options import Options
from ..results import Absent, Table, Target

_SLOTS = 2
_TRAIN = """
import sys, time
import torch

model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
inputs = torch.randn(64, 16)
for _ in range(20):
    optimizer.zero_grad()
    (model(inputs) - inputs.sum(1, keepdim=True)).square().mean().backward()
    optimizer.step()
with open(sys.argv[1], "a") as clock:
    print(time.time(), file=clock)
"""


def preload(options: Options) -> Iterator[Table]:
    """Trials a second of a script that imports torch and takes 20 steps, warm against cold."""

    def measure(waves: int, modules: list[str]) -> float:
        if not find_spec("torch"):
            raise Absent("install torch")
        with Lab() as lab:
            (lab.code / "train.py").write_text(_TRAIN)
            work = Work(["python", "train.py", f"{lab.board}/clock"], _SLOTS * waves, _SLOTS)
            lab.start(ours(lab, work, cpus=1, **({"preload": modules} if modules else {})))
            lab.finish(patience=300)
            times = sorted(map(float, lab.lines()))
        # Each slot's first trial only starts the clock, so the one warm import is left out.
        return (len(times) - _SLOTS) * _SLOTS / (sum(times[-_SLOTS:]) - sum(times[:_SLOTS]))

    cold, warm = "cold", "preload: [torch]"
    table = Table("Trials that import torch", "trials/s", "higher", cold)
    table.targets = [Target(warm, "at least", 20, cold)]
    contenders = {
        cold: partial(measure, options.size(3, 2), []),
        warm: partial(measure, options.size(40, 6), ["torch"]),
    }
    yield table.measure(contenders, options.rounds_or(3))
