"""Which GPUs a preset CUDA_VISIBLE_DEVICES leaves us, and the variables that assign them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from .devices import Device


def within_preset(devices: Sequence[Device], preset: str | None) -> list[Device]:
    """Reads `preset` as CUDA does: a bad entry ends the list, and a repeated one voids it."""
    if preset is None:
        return list(devices)
    allowed: list[Device] = []
    for entry in preset.split(","):
        named = _named(devices, entry.strip())
        if not named:
            break
        if any(device in allowed for device in named):
            return []
        allowed += named
    return [device for device in devices if device in allowed]


def _named(devices: Sequence[Device], entry: str) -> list[Device]:
    """The device that `entry` names. A GPU in MIG mode stands for its instances."""
    if re.fullmatch("[0-9]{1,6}", entry):
        return [device for device in devices if device.index == int(entry)]
    if not entry.startswith(("GPU-", "MIG-")):
        return []
    uuids = {uuid for each in devices for uuid in (each.uuid, each.parent) if uuid}
    matches = [uuid for uuid in uuids if uuid.startswith(entry)]
    if len(matches) != 1:
        return []
    return [device for device in devices if matches[0] in (device.uuid, device.parent)]


def indices_mislead(devices: Sequence[Device]) -> bool:
    """Whether CUDA may number this machine's devices differently from nvidia-smi.

    Otherwise trials get indices, because some frameworks crash on UUIDs.
    """
    return any(
        device.index != position or device.parent or device.fault not in (None, "prohibited")
        for position, device in enumerate(devices)
    )


# Left alone, JAX takes 75 % of a GPU at its first operation, and TensorFlow nearly all of it.
# Each row: a variable, its value, and the user's other ways to have settled the same matter.
_ALLOCATE_ON_DEMAND = (
    (
        "XLA_PYTHON_CLIENT_PREALLOCATE",
        "false",
        ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"),
    ),
    ("TF_FORCE_GPU_ALLOW_GROWTH", "true", ()),
)


def gpu_variables(
    cuda: Sequence[str], nvidia: Sequence[str], *, sharing: bool, present: Mapping[str, str]
) -> dict[str, str]:
    """What to lay over `present`, the trial's environment so far."""
    variables = {
        "CUDA_VISIBLE_DEVICES": ",".join(cuda),
        # CUDA numbers the fastest GPU first, unlike nvidia-smi, whose indices these are.
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "NVIDIA_VISIBLE_DEVICES": ",".join(nvidia) or "void",
    }
    if sharing and cuda:
        for name, value, rivals in _ALLOCATE_ON_DEMAND:
            if not any(each in present for each in (name, *rivals)):
                variables[name] = value
    return variables
