"""Warnings about settings that would have no effect, or probably not the one that was meant."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..model.machine import LOCAL, Machine
from ..model.space import Choice, Constant, Points, Space
from ..template import Template
from .nodes import listed
from .settings import Config, SearchSettings, TrialSettings
from .spaces import count_listed

_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES")
_GPU_KEYS = ("trials_per_gpu", "use_active_gpu", "gpu_indices", "leave_free")
_SETS_GPUS = re.compile(r"^[^#\n]*?\bCUDA_VISIBLE_DEVICES=[\"']?\d", re.MULTILINE)
_OWN_GPUS = "Choose GPUs with a machine's `gpu_indices`, or set `gpu_bind: off`."
_SSH_KEYS = ("key_file", "passphrase", "password")


def idle_settings(trial: TrialSettings, machines: Sequence[Machine]) -> list[str]:
    """One warning for each setting that does nothing for such trials on such machines."""
    warnings = []
    if trial.gpus == 0:
        keys = ["gpu_memory"] if trial.gpu_memory else []
        keys += [key for key in _GPU_KEYS if any(getattr(machine, key) for machine in machines)]
        if keys:
            warnings.append(f"{_no_effect(keys)} with `gpus: 0`. Set `gpus` to give trials a GPU.")
    if trial.yield_after and not trial.can_resume:
        warnings.append("`yield_after` has no effect unless trials are `resumable`.")
    if trial.gpu_bind == "per-task" and trial.ranks == 1:
        warnings.append("`gpu_bind: per-task` has no effect with one rank. Set `ranks`.")
    variables = {*trial.env, *(name for machine in machines for name in machine.env)}
    if trial.gpu_bind != "off" and (names := [n for n in _GPU_VARIABLES if n in variables]):
        warnings.append(
            f"In `env`, {_no_effect(names)}: each trial is told its own GPUs. {_OWN_GPUS}"
        )
    for machine in machines:
        if machine.host == LOCAL and (keys := [key for key in _SSH_KEYS if getattr(machine, key)]):
            warnings.append(f"{_no_effect(keys)} on `local`, which is not reached by SSH.")
    return list(dict.fromkeys(warnings))


def gpu_warnings(config: Config) -> list[str]:
    """About a file whose trials would not use the GPUs that its author has in mind."""
    if config.trial.gpu_bind == "off":
        if config.compat and config.trial.gpus:  # it stays behind when `gpus: 0` is raised
            return ["With `gpu_bind: off`, trials are not told their GPUs. Set `gpu_bind: all`."]
        return []
    warnings = []
    setups = [config.environment.setup, *(machine.setup for machine in config.machines)]
    if any(_SETS_GPUS.search(setup) for setup in setups if setup):
        warnings.append(
            "In `setup`, `CUDA_VISIBLE_DEVICES` has no effect: each trial is told its own GPUs. "
            + _OWN_GPUS
        )
    if config.trial.gpus != 0 and _SETS_GPUS.search(config.command):
        warnings.append(
            "The command sets `CUDA_VISIBLE_DEVICES`, so booking a GPU for each trial has no "
            "effect: all use the same one. Remove it, and set a machine's `gpu_indices`."
        )
    return warnings


def _no_effect(names: Sequence[str]) -> str:
    return f"{listed(names)} {'has' if len(names) == 1 else 'have'} no effect"


def space_warnings(search: SearchSettings, command: str | None) -> list[str]:
    """A function has no `command`. None is an error: a script may read its parameters itself."""
    return [*_pair_for_range(search), *(_not_passed(search, command) if command else ())]


def _pair_for_range(search: SearchSettings) -> Iterator[str]:
    if isinstance(search.space, Points) or search.sampler.name != "grid" or not search.trials:
        return
    count = count_listed(search.space.dimensions)
    if count is None or count >= search.trials:
        return
    for name, dimension in search.space.dimensions.items():
        match dimension:
            case Choice([low, high]) if {type(low), type(high)} <= {int, float} and low < high:
                form = "int" if type(low) is type(high) is int else "uniform"
                yield (
                    f"The space has only {count} points, so there will be {count} trials and not "
                    f"{search.trials}. `{name}` lists two choices; a range is written "
                    f'{{"{form}": [{low}, {high}]}}.'
                )
                return


def _not_passed(search: SearchSettings, command: str) -> Iterator[str]:
    varies = _varies(search)
    unused = Template(command).unused(varies)
    slips = [name for name in unused if f"{{{name}}}" in command.replace("${", "")]
    for name in slips:
        yield f"In `command`, {{{name}}} stays as it is. For the parameter, write {{{{{name}}}}}."
    left_out = [name for name in unused if varies[name] and name not in slips]
    if left_out and len(unused) < len(varies):
        yield (
            f"The search varies {listed(left_out)}, which `command` does not pass. Add "
            f"{{{{{left_out[0]}}}}} to it, unless the script reads its parameters itself."
        )


def unpassed(search: SearchSettings, command: Template) -> list[str]:
    """The parameters that vary, and that no placeholder passes."""
    varies = _varies(search)
    return [name for name in command.unused(varies) if varies[name]]


def _varies(search: SearchSettings) -> dict[str, bool]:
    """For each parameter, whether it has more than one value."""
    repeated = {name: len(values) > 1 for name, values in (search.repeat or {}).items()}
    return _varies_in(search.space) | repeated


def _varies_in(space: Space) -> dict[str, bool]:
    if isinstance(space, Points):
        names = dict.fromkeys(name for point in space.points for name in point)
        first = space.points[0] if space.points else {}
        return {name: any(p.get(name) != first.get(name) for p in space.points) for name in names}
    return {
        name: len(each.options) > 1 if isinstance(each, Choice) else not isinstance(each, Constant)
        for name, each in space.dimensions.items()
    }
