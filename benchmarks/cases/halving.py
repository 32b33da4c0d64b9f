"""How much of a GPU's time a search needs to train a model that is good enough."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from .. import network
from ..lab import Lab
from ..options import Options
from ..results import Absent, Table, Target

_DRIVERS = Path(__file__).parents[1] / "drivers"
_SPACE = {
    "lr": {"loguniform": [1e-5, 1]},
    "decay": {"loguniform": [1e-6, 1]},
    "momentum": {"uniform": [0, 0.99]},
    "dropout": {"uniform": [0, 0.8]},
}
_GOOD = 0.97  # 11 of 100 random points reach it in 27 epochs
_RANDOM, _ASHA, _RAY = "remotetrial, random", "remotetrial, asha", "Ray Tune, ASHA"


def halving(options: Options) -> Iterator[Table]:
    """One slot's time until a small network is accurate enough, for each kind of search."""
    contenders: dict[str, Callable[[Lab, int], list[str]]] = {
        _RANDOM: partial(_ours, "random", {}),
        "remotetrial, TPE and median pruning": partial(_ours, "tpe", {"pruner": "median"}),
        _ASHA: partial(_ours, "asha", {"resumable": True}),
        _RAY: partial(_ray, options.peers),
    }
    epochs = Table("Epochs to the target accuracy", "epochs", "lower", _RANDOM)

    def measure(name: str) -> float:
        with Lab(gpus=1) as lab:
            write_digits(lab.board)
            lab.environ["BOARD"] = str(lab.board)
            lab.start(contenders[name](lab, len(epochs.rows.get(name, ()))))
            times = lab.until(partial(_until_good, lab, options.size(_GOOD, 0.5)), 900, 0.5)
        epochs.rows.setdefault(name, []).append(len(times))
        return times[-1] - times[0]

    seconds = Table("GPU-seconds to the target accuracy", "s", "lower", _RANDOM)
    seconds.targets = [Target(_ASHA, "at most", 0.25, _RANDOM), Target(_ASHA, "at most", 1, _RAY)]
    measures = {name: partial(measure, name) for name in options.chosen(contenders)}
    yield from (seconds.measure(measures, options.rounds_or(10)), epochs)


def write_digits(folder: Path) -> None:
    try:
        import torch
        from sklearn.datasets import load_digits
        from sklearn.model_selection import train_test_split
    except ImportError:
        raise Absent("pip install torch scikit-learn") from None
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    x, test_x, y, test_y = train_test_split(x.float() / 16, y, test_size=0.4, random_state=0)
    torch.save((x, y, test_x, test_y), folder / "digits.pt")


def _until_good(lab: Lab, good: float) -> list[float]:
    """When each epoch ended, up to the first that was good enough."""
    rows = [tuple(map(float, line.split())) for line in lab.lines()]
    count = next((n for n, (_, accuracy) in enumerate(rows, 1) if accuracy >= good), 0)
    return [time for time, _ in rows[:count]]


def _ours(sampler: str, keys: dict[str, Any], lab: Lab, seed: int) -> list[str]:
    shutil.copy(_DRIVERS / "digits.py", lab.code)
    config = {
        "command": "python digits.py {{flags}}",
        "preload": ["torch", "torch._dynamo"],
        "env": {"BOARD": str(lab.board)},
        "space": _SPACE,
        "search": {"name": sampler, "seed": seed},
        "metric_pattern": "epoch {{step}} accuracy {{accuracy}}",
        "goal": "maximize",
        "trials": 10_000,
        "machines": list(lab.servers),
        **keys,
    }
    (lab.code / "config.yml").write_text(json.dumps(config))
    return ["remotetrial", "run", "config.yml"]


def _ray(home: Path, lab: Lab, seed: int) -> list[str]:
    if not any(home.glob("lib/python*/site-packages/ray")):
        raise Absent(f"run `benchmarks/install-peers.sh {home}`")
    setting = json.dumps([network.NEAR, seed, _SPACE])
    return [str(home / "bin/python"), str(_DRIVERS / "with_ray_tune.py"), setting]
