import pytest

from remotetrial.runner.gpu.oom import ran_out_of_memory


@pytest.mark.parametrize(
    "line",
    [
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "RuntimeError: CUDA error: out of memory",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate request for 1.00GiB",
        "RuntimeError: Resource exhausted: Out of memory while trying to allocate 8 bytes.",
        "OOM when allocating tensor with shape[9] on /device:GPU:0 by allocator GPU_0_bfc",
    ],
)
def test_recognised_among_other_output(line):
    assert ran_out_of_memory(b"epoch 1\r\xff\n" + line.encode() + b"\nmore lines\n")


@pytest.mark.parametrize(
    "line",
    [
        "",
        "MemoryError",
        "RuntimeError: DefaultCPUAllocator: can't allocate memory",
        "OOM when allocating tensor with shape[9] on /device:CPU:0 by allocator cpu",
        "I cuda_driver.cc] failed to allocate 9G: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "RESOURCE_EXHAUSTED: Quota exceeded",
        "RuntimeError: CUDA error: device-side assert triggered",
    ],
)
def test_other_failures_are_not(line):
    assert not ran_out_of_memory(line.encode())
