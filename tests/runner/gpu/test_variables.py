import pytest

from remotetrial.runner.gpu.variables import gpu_variables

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
