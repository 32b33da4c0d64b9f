"""Reads the GPUs through pynvml, in a process of its own, since an NVML call can hang for good.

It is run from its source text, so it imports nothing of the runner. The first line of its input
is pynvml's source as a JSON string. Each further line asks for a reading, and is answered by one
line: `ANSWER`, then JSON with `Device` arguments under "devices", or else an "error".
It lives on between readings, which keeps the driver loaded: loading it is what makes nvidia-smi
slow.
"""

from __future__ import annotations

import json
import sys
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ANSWER = "remotetrial-nvml "  # The library prints banners of its own on standard output.
_RECOVERY_ACTION_FIELD = 230
_ACTIONS_THAT_STOP_WORK = (1, 2, 4, 6, 7)  # the resets and reboots

nvml: Any = types.ModuleType("pynvml")


def _optional(function: str, *arguments: object) -> Any:
    """The result, or None where this GPU, driver or user has no such reading."""
    try:
        return getattr(nvml, function)(*arguments)
    except nvml.NVMLError as error:
        if error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED):
            raise
        return None


def _mib(size: int) -> int:
    return -(-size >> 20)  # rounded up, as nvidia-smi does


def _processes(handle: object) -> list[tuple[int, str, int | None]]:
    listed = _optional("nvmlDeviceGetComputeRunningProcesses_v3", handle)
    if listed is None:  # a driver older than 510
        listed = _optional("nvmlDeviceGetComputeRunningProcesses_v2", handle) or []
    listed += _optional("nvmlDeviceGetMPSComputeRunningProcesses_v3", handle) or []
    memory = {each.pid: each.usedGpuMemory for each in listed}
    return [(pid, _process_name(pid), size and _mib(size)) for pid, size in memory.items()]


def _process_name(pid: int) -> str:
    try:
        return str(nvml.nvmlSystemGetProcessName(pid))
    except (nvml.NVMLError, UnicodeDecodeError):
        return "[Not Found]"


def _describe(index: int, handle: object) -> dict[str, Any]:
    # The first version of the call counts the driver's reserved memory as used.
    memory = _optional("nvmlDeviceGetMemoryInfo", handle, nvml.nvmlMemory_v2)
    memory = memory or _optional("nvmlDeviceGetMemoryInfo", handle)
    return {
        "index": index,
        "uuid": _optional("nvmlDeviceGetUUID", handle) or f"unnamed-{index}",
        "name": _optional("nvmlDeviceGetName", handle) or "",
        "total": memory and _mib(memory.total),
        "used": memory and _mib(memory.used),
        "processes": _processes(handle),
    }


def _needs_reset(handle: object) -> bool:
    fields = _optional("nvmlDeviceGetFieldValues", handle, [_RECOVERY_ACTION_FIELD])
    known = fields is not None and fields[0].nvmlReturn == nvml.NVML_SUCCESS
    return known and fields[0].value.uiVal in _ACTIONS_THAT_STOP_WORK


def _instances(gpu: dict[str, Any], parent: object) -> list[dict[str, Any]]:
    slots = range(_optional("nvmlDeviceGetMaxMigDeviceCount", parent) or 0)
    handles = [_optional("nvmlDeviceGetMigDeviceHandleByIndex", parent, slot) for slot in slots]
    handles = [handle for handle in handles if handle is not None]
    pools = [_optional("nvmlDeviceGetGpuInstanceId", handle) for handle in handles]
    instances = []
    for handle, pool in zip(handles, pools):
        instance = {**_describe(gpu["index"], handle), "parent": gpu["uuid"]}
        if pool is not None and pools.count(pool) > 1 and instance["total"]:
            # Compute instances of one GPU instance each report all the memory they share.
            instance.update(total=instance["total"] // pools.count(pool), used=None)
        instances.append(instance)
    return instances


def _read_gpu(index: int) -> list[dict[str, Any]]:
    gpu: dict[str, Any] = {"index": index, "uuid": f"lost-{index}"}
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
        gpu["uuid"] = _optional("nvmlDeviceGetUUID", handle) or gpu["uuid"]
        gpu = _describe(index, handle)
        mode = _optional("nvmlDeviceGetComputeMode", handle)
        rates = _optional("nvmlDeviceGetUtilizationRates", handle)
        gpu["utilization"] = rates and rates.gpu
        gpu["display"] = bool(_optional("nvmlDeviceGetDisplayActive", handle))
        gpu["exclusive"] = mode in (
            nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS,
            nvml.NVML_COMPUTEMODE_EXCLUSIVE_THREAD,
        )
        if _needs_reset(handle):
            return [{**gpu, "fault": "reset"}]
        if mode == nvml.NVML_COMPUTEMODE_PROHIBITED:
            return [{**gpu, "fault": "prohibited"}]
        if (_optional("nvmlDeviceGetMigMode", handle) or [0])[0]:
            return _instances(gpu, handle) or [{**gpu, "fault": "unsliced"}]
    except nvml.NVMLError as error:
        if error.value == nvml.NVML_ERROR_NO_PERMISSION:
            return []  # The count includes GPUs that a cgroup keeps from us.
        gpu["fault"] = "reset" if error.value == nvml.NVML_ERROR_RESET_REQUIRED else "lost"
    return [gpu]


def _serve() -> None:
    sys.modules["pynvml"] = nvml  # It looks itself up there to define its errors.
    exec(compile(json.loads(sys.stdin.readline()), "pynvml", "exec"), vars(nvml))
    nvml.nvmlInit()
    while sys.stdin.readline():
        devices = [each for index in range(nvml.nvmlDeviceGetCount()) for each in _read_gpu(index)]
        print("\n" + ANSWER + json.dumps({"devices": devices}), flush=True)


if __name__ == "__main__":
    try:
        _serve()
    except Exception as error:
        print("\n" + ANSWER + json.dumps({"error": str(error)}), flush=True)
