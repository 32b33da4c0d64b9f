"""Simulated GPUs: a folder of small state files, and an `nvidia-smi` that reads them."""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Literal

ComputeMode = Literal["Default", "Exclusive_Process", "Prohibited"]

_USE_GPU = r"""#!/bin/sh
# use-simulated-gpu MIB [COMMAND...]
# Lists COMMAND, or else the caller, on each GPU in CUDA_VISIBLE_DEVICES for as long as it lives.
machine=${0%/*}/.. memory=$1 pid=$PPID
shift
[ $# = 0 ] || pid=$$
umask 022
index=0
while [ -e "$machine/gpus/$index" ]; do
    read -r uuid _ <"$machine/gpus/$index"
    case ,$CUDA_VISIBLE_DEVICES, in *,$index,* | *,$uuid,*)
        echo "$uuid $pid $memory yes ${1:-trial}" >"$machine/processes/$pid-$index"
    esac
    index=$((index + 1))
done
exec "$@"
"""


class SimulatedGpus:
    """One machine's GPUs, kept in `folder`. Opening the same folder again keeps their state.

    Put `bin` first in PATH. Besides `nvidia-smi` it holds `use-simulated-gpu MIB [COMMAND...]`,
    with which a trial shows up on its GPUs while it lives. GPUs are given by index, and every
    change is atomic. Whoever can enter `folder` can use the machine.
    """

    def __init__(self, folder: Path, count: int, memory_mib: int | Sequence[int] = 24576) -> None:
        sizes = [memory_mib] * count if isinstance(memory_mib, int) else list(memory_mib)
        if len(sizes) != count:
            raise ValueError(f"memory_mib has {len(sizes)} sizes for {count} GPUs")
        self.folder = folder.absolute()
        self.bin = self.folder / "bin"
        for name, mode in {"": 0o755, "bin": 0o755, "gpus": 0o755, "processes": 0o777}.items():
            (self.folder / name).mkdir(parents=True, exist_ok=True)
            (self.folder / name).chmod(mode)
        (self.folder / "probes").touch()
        (self.folder / "probes").chmod(0o666)
        program = resources.files(__package__).joinpath("nvidia-smi.sh").read_text()
        self._write("bin/nvidia-smi", program, mode=0o755)
        self._write("bin/use-simulated-gpu", _USE_GPU, mode=0o755)

        existing = {int(path.name) for path in (self.folder / "gpus").iterdir()}
        for index in existing.difference(range(count)):
            (self.folder / f"gpus/{index}").unlink()
        for index, size in enumerate(sizes):
            if index in existing:
                self._change(index, total=size)
            else:
                self._write(f"gpus/{index}", f"GPU-{uuid.uuid4()} {size} 0 Default\n")
        self.uuids = [self._state(index)["uuid"] for index in range(count)]

    @property
    def probes(self) -> int:
        """How often `nvidia-smi --query-gpu` has been started."""
        return (self.folder / "probes").stat().st_size

    def add_process(self, gpu: int, pid: int, name: str = "python", memory_mib: int = 2048) -> None:
        """Lists a compute process until it is removed, whether or not `pid` exists."""
        self._write(f"processes/{pid}-{gpu}", f"{self.uuids[gpu]} {pid} {memory_mib} no {name}\n")

    def remove_process(self, pid: int) -> None:
        for path in self.folder.glob(f"processes/{pid}-*"):
            path.unlink(missing_ok=True)

    def set_used_memory(self, gpu: int, memory_mib: int) -> None:
        """Sets the memory in use beyond that of the listed processes."""
        self._change(gpu, used=memory_mib)

    def set_compute_mode(self, gpu: int, mode: ComputeMode) -> None:
        self._change(gpu, mode=mode)

    def fail(
        self, message: str = "Failed to initialize NVML: Unknown Error", status: int = 255
    ) -> None:
        """Makes `nvidia-smi` print `message` and exit with `status`, until `recover`."""
        self._write("failure", f"{status}\n{message}\n")

    def hang(self) -> None:
        """Makes `nvidia-smi` wait until `recover`."""
        self._write("hang", "")

    def recover(self) -> None:
        for name in ("failure", "hang"):
            (self.folder / name).unlink(missing_ok=True)

    def _state(self, gpu: int) -> dict[str, str]:
        words = (self.folder / f"gpus/{gpu}").read_text().split()
        return dict(zip(("uuid", "total", "used", "mode"), words, strict=True))

    def _change(self, gpu: int, **changes: object) -> None:
        state = {**self._state(gpu), **changes}
        self._write(f"gpus/{gpu}", " ".join(map(str, state.values())) + "\n")

    def _write(self, name: str, text: str, mode: int = 0o644) -> None:
        draft = self.folder / f".{uuid.uuid4().hex}"
        draft.write_text(text)
        draft.chmod(mode)
        os.replace(draft, self.folder / name)
