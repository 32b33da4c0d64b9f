"""The environment variables that put a trial on its GPUs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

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
