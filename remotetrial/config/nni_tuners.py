"""NNI's tuners and assessors, as our `search`, `pruner` and `goal`."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from typing import Any

import attrs

from . import values
from .nodes import Node, Problem, fold, listed, quoted, unknown
from .sections import match_keys


@attrs.frozen
class Builtin:
    """What runs here under one of NNI's names."""

    ours: str
    goal: str | None = None  # NNI's default
    options: Mapping[str, str] = attrs.field(factory=dict)  # NNI's argument to our option
    defaults: Mapping[str, Any] = attrs.field(factory=dict)
    substitute: bool = False


def _kept(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_TPE = {
    "n_startup_jobs": "n_startup_trials",
    "n_ei_candidates": "n_ei_candidates",
    "parallel_optimize": "constant_liar",
}
_COLD_START = {"cold_start_num": "n_startup_trials"}
_BOHB = ("min_budget", "max_budget", "eta", "min_points_in_model", "random_fraction", "num_samples")
_PBT = {"population_size": "population", **_kept("fraction", "factor", "resample_probability")}
TUNERS = {
    "TPE": Builtin("tpe", "minimize", _TPE),
    "TPE_legacy": Builtin("tpe", "minimize", _TPE),
    "Random": Builtin("random"),
    "GridSearch": Builtin("grid"),
    "Batch": Builtin("grid"),
    "Hyperband": Builtin("hyperband", "maximize", _kept("R", "eta", "exec_mode")),
    "BOHB": Builtin("bohb", "maximize", _kept(*_BOHB)),
    "PBT": Builtin("pbt", "maximize", _PBT),
    "GP": Builtin("gp", "maximize", _COLD_START),
    "Anneal": Builtin("tpe", "minimize", substitute=True),
    "Evolution": Builtin(
        "nsgaii", "maximize", _kept("population_size"), {"population_size": 32}, substitute=True
    ),
    "Metis": Builtin("tpe", "maximize", _COLD_START, substitute=True),
    "SMAC": Builtin("tpe", "maximize", substitute=True),
    "DNGO": Builtin("tpe", "maximize", substitute=True),
}
ASSESSORS = {
    "Medianstop": Builtin("medianstop", "maximize", _kept("start_step")),
    "Curvefitting": Builtin(
        "medianstop", "maximize", _kept("start_step"), {"start_step": 6}, substitute=True
    ),
}
_ARCHITECTURES = "architecture search", "Write the options as nested choices and use `search: tpe`."
NOT_OFFERED = {
    "PPO": _ARCHITECTURES,
    "NetworkMorphism": _ARCHITECTURES,
    "RegularizedEvolution": _ARCHITECTURES,
}
_CUSTOM = {
    "tuner": "Choose a sampler, as in `--set search=tpe --set goal=maximize`, "
    "or call `Pool.submit` from your own loop.",
    "assessor": "Choose a pruner with `--set pruner=median`, or none with `--set pruner=null`.",
}
_KEYS = {
    **dict.fromkeys(("builtinTunerName", "builtinAssessorName", "builtinAdvisorName"), "name"),
    **_kept("name", "classArgs", "className", "classFileName", "codeDirectory", "codeDir"),
    **_kept("gpuIndices", "includeIntermediateResults"),
}


class Block:
    """A `tuner`, `advisor` or `assessor` as NNI writes it."""

    def __init__(self, node: Node, role: str) -> None:
        self.node, self.role = node, role
        self.keys = match_keys(node, _KEYS) if isinstance(node.value, dict) else {"name": node}
        self.idle = [self.keys.get("gpuIndices"), self.keys.get("includeIntermediateResults")]
        self.arguments: dict[str, Node] = {}
        if "classArgs" in self.keys:
            self._gather(self.keys["classArgs"])
        self.mode = self.arguments.pop("optimizemode", None)

    def _gather(self, node: Node) -> None:
        for spelling, item in node.entries().items():
            if item.value is not None and fold(spelling) == "tpeargs":
                self._gather(item)
            elif item.value is not None:
                self.arguments[fold(spelling)] = item

    @property
    def only_sets_mode(self) -> bool:
        """As `--set tuner.classArgs.optimize_mode=...` does on a file in our keys."""
        return self.keys.keys() == {"classArgs"} and not self.arguments

    @property
    def name(self) -> str | None:
        """The built-in's name as NNI's documentation spells it."""
        if "name" not in self.keys or "className" in self.keys:
            return None
        written = fold(str(self.keys["name"].value)).removesuffix(self.role)
        names = [*TUNERS, *NOT_OFFERED] if self.role == "tuner" else ASSESSORS
        return next((name for name in names if fold(name) == written), None)

    @property
    def default_goal(self) -> str | None:
        builtin = (TUNERS | ASSESSORS).get(self.name or "")
        return builtin.goal if builtin else None

    def translate(self) -> Node:
        """The value for `search` or `pruner`."""
        name, builtin = self._builtin()
        if builtin.ours == "gp" and not all(map(importlib.util.find_spec, ("scipy", "torch"))):
            builtin = attrs.evolve(builtin, ours="tpe")
            self.node.note("GP needs `scipy` and `torch` on this machine, so `tpe` runs instead.")
        elif builtin.substitute:
            self.node.note(f"NNI's {name} is not offered, so `{builtin.ours}` runs instead.")
        ours = {fold(theirs): option for theirs, option in builtin.options.items()}
        if self.role == "tuner":
            ours["seed"] = "seed"
        given = {ours[key]: item for key, item in self.arguments.items() if key in ours}
        if dropped := [item.key for key, item in self.arguments.items() if key not in ours]:
            self.node.note(f"`{builtin.ours}` runs without {name}'s {listed(dropped)}.")
        return self.node.holding({"name": builtin.ours, **builtin.defaults, **given})

    def _builtin(self) -> tuple[str, Builtin]:
        if custom := self.keys.get("className"):
            raise Problem(
                custom,
                f"the custom {self.role} {custom.shown} is not offered. {_CUSTOM[self.role]}",
            )
        if "name" not in self.keys:
            raise Problem(self.node, f"{quoted(self.node.key)} has no `name`. Add one.")
        node, name = self.keys["name"], self.name
        builtins = TUNERS if self.role == "tuner" else ASSESSORS
        if name is None:
            raise Problem(node, unknown(self.role, values.word(node), builtins))
        if name in NOT_OFFERED:
            what, fix = NOT_OFFERED[name]
            raise Problem(node, f"{node.shown} does {what}, which is not offered. {fix}")
        return name, builtins[name]
