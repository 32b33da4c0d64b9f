import pytest

from remotetrial.runner.gpu.devices import Device
from remotetrial.runner.gpu.visibility import gpu_variables, within_preset

DEVICES = [
    Device(0, "GPU-aa"),
    Device(1, "GPU-ab"),
    Device(2, "MIG-x", parent="GPU-c"),
    Device(2, "MIG-y", parent="GPU-c"),
]


@pytest.mark.parametrize(
    ("preset", "uuids"),
    [
        (None, "GPU-aa GPU-ab MIG-x MIG-y"),
        ("", ""),
        ("NoDevFiles", ""),
        ("1, 0", "GPU-aa GPU-ab"),
        ("0,-1,1", "GPU-aa"),
        ("0,7,1", "GPU-aa"),
        ("0,0", ""),
        ("GPU-ab,MIG-y", "GPU-ab MIG-y"),
        ("GPU-a", ""),
        ("GPU-c", "MIG-x MIG-y"),
        ("2", "MIG-x MIG-y"),
    ],
)
def test_a_preset_is_read_as_cuda_reads_it(preset, uuids):
    assert [device.uuid for device in within_preset(DEVICES, preset)] == uuids.split()


def test_a_trial_gets_the_machines_index_inside_a_preset(watch, machine):
    run = watch(CUDA_VISIBLE_DEVICES=machine.uuids[1][:12])
    grant = run.acquire(0)
    assert [gpu.index for gpu in run.gpus] == [1]
    assert (grant.cuda_devices, grant.nvidia_devices) == (["1"], ["1"])


def test_containers_started_from_a_slurm_job_get_uuids(watch, machine):
    grant = watch(SLURM_JOB_ID="7").acquire(1)
    assert (grant.cuda_devices, grant.nvidia_devices) == (["1"], [machine.uuids[1]])


JAX = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
TENSORFLOW = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}


def test_no_gpu_hides_them_all_even_in_an_image_that_shows_all():
    assert gpu_variables([], [], sharing=True, present={"NVIDIA_VISIBLE_DEVICES": "all"}) == {
        "CUDA_VISIBLE_DEVICES": "",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "NVIDIA_VISIBLE_DEVICES": "void",
    }


@pytest.mark.parametrize(
    ("sharing", "present", "added"),
    [
        (False, {}, {}),
        (True, {}, JAX | TENSORFLOW),
        (True, {"TF_FORCE_GPU_ALLOW_GROWTH": "false"}, JAX),
        (True, {"XLA_PYTHON_CLIENT_MEM_FRACTION": ".3"}, TENSORFLOW),
    ],
)
def test_frameworks_allocate_on_demand_when_sharing(sharing, present, added):
    assert gpu_variables(["2", "0"], ["a", "b"], sharing=sharing, present=present) == {
        "CUDA_VISIBLE_DEVICES": "2,0",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "NVIDIA_VISIBLE_DEVICES": "a,b",
        **added,
    }
