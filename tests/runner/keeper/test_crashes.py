import pytest

from remotetrial.runner.keeper.crashes import ran_out_of_memory
from remotetrial.runner.keeper.output import Output
from remotetrial.runner.metrics.printed import PrintedReader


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
        'NVML_SUCCESS == r INTERNAL ASSERT FAILED at "../c10/cuda/CUDACachingAllocator.cpp":830',
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 1,024 bytes",
        "ncclUnhandledCudaError: Last error: Cuda failure 2 'out of memory'",
        "NCCL WARN Failed to CUDA calloc 536870912 bytes",
        "RuntimeError: Triton Error [CUDA]: out of memory",
    ],
)
def test_recognised_among_other_output(line):
    assert ran_out_of_memory(b"epoch 1\r\xff\n" + line.encode() + b"\nmore lines\n")


@pytest.mark.parametrize(
    "line",
    [
        "",
        "MemoryError",
        "OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376",
        "RuntimeError: DefaultCPUAllocator: can't allocate memory",
        "OOM when allocating tensor with shape[9] on /device:CPU:0 by allocator cpu",
        "I cuda_driver.cc] failed to allocate 9G: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "RESOURCE_EXHAUSTED: Quota exceeded",
        "RuntimeError: CUDA error: device-side assert triggered",
    ],
)
def test_other_failures_are_not(line):
    assert not ran_out_of_memory(line.encode())


@pytest.mark.parametrize(("text", "is_doubted"), [("{0}acc=1\n", False), ("acc=1\n{0}", True)])
def test_a_report_counts_on_its_own_side_of_a_traceback_in_the_same_read(
    tmp_path, text, is_doubted
):
    trace = 'Traceback (most recent call last):\n  File "t.py", line 3, in <module>\nOSError: no\n'
    output = Output(str(tmp_path / "0.1"), str(tmp_path / "spare"), [], None)
    output.printed = PrintedReader(["acc={{acc}}"], None, "last")
    output.log_and_search({"stderr": text.format(trace).encode()}, None)
    output.close(durable=False, was_cut_short=False)
    warning = output.tracebacks.warning(has_shell=False, reports=output.intake.counted)
    assert bool(warning) == is_doubted
