"""Checks that need a real NVIDIA GPU."""

import os
import shutil
import subprocess
import sys

import pytest

from remotetrial.runner.gpu.visibility import gpu_variables
from tests.support.collecting import Watch
from tests.support.needs import need
from tests.support.nvml import pynvml_source

pytestmark = pytest.mark.gpu

CUDA_PROGRAM = """
import ctypes, uuid
cuda = ctypes.CDLL("libcuda.so.1")
status, count = cuda.cuInit(0), ctypes.c_int()
assert status in (0, 100), f"cuInit failed with {status}"  # 100: no device
cuda.cuDeviceGetCount(ctypes.byref(count))
for ordinal in range(count.value):
    device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
    assert cuda.cuDeviceGet(ctypes.byref(device), ordinal) == 0
    assert cuda.cuDeviceGetUuid_v2(raw, device) == 0
    print(uuid.UUID(bytes=raw.raw))
"""


@pytest.fixture
def real():
    need("gpu", shutil.which("nvidia-smi"), "there is no nvidia-smi on PATH")
    run = Watch(dict(os.environ))
    try:
        [reading] = run.until(lambda: run.readings[:1])
        need("gpu", reading["gpus"], reading["error"] or "no NVIDIA GPU is visible")
        yield run
    finally:
        run.collector.close()


def seen_by_cuda(cuda, nvidia):
    env = os.environ | gpu_variables(cuda, nvidia, sharing=False, present=os.environ)
    return subprocess.check_output([sys.executable, "-c", CUDA_PROGRAM], env=env, text=True).split()


def test_both_readers_agree(real, tmp_path):
    nvml = Watch({**os.environ, "PATH": str(tmp_path)})
    try:
        nvml.collector.use_nvml(pynvml_source())
        nvml.until(lambda: nvml.readings)
    finally:
        nvml.collector.close()
    assert nvml.readings[0]["error"] is None
    for first, second in zip(real.gpus, nvml.gpus, strict=True):
        assert (first.index, first.uuid, first.fault) == (second.index, second.uuid, second.fault)
        if not first.mig:
            assert (first.name, first.exclusive) == (second.name, second.exclusive)
            assert first.memory_total_mib == pytest.approx(second.memory_total_mib, abs=1)
        if not first.mig and not first.processes and not first.busy:
            assert first.memory_used_mib == pytest.approx(second.memory_used_mib, abs=1024)


def test_a_cuda_program_sees_exactly_its_gpu(real):
    usable = [position for position, gpu in enumerate(real.gpus) if not gpu.fault]
    assert usable
    for position in usable:
        grant = real.acquire(position)
        seen = seen_by_cuda(grant.cuda_devices, grant.nvidia_devices)
        grant.release()
        assert seen == [real.gpus[position].uuid[len("GPU-") :]]
    assert seen_by_cuda([], []) == []
