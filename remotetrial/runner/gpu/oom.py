"""Recognising a trial that died for lack of GPU memory."""

from __future__ import annotations

import re

# A bare CUDA_ERROR_OUT_OF_MEMORY is left out: TensorFlow logs it while it tries smaller sizes.
_MESSAGES = (
    rb"(CUDA|HIP) out of memory",  # PyTorch's allocator
    rb"(CUDA|HIP) (driver )?error: out of memory",
    rb"cuda runtime error \(2\) ?: out of memory",
    rb"torch\.(cuda\.)?OutOfMemoryError",
    rb"cudaErrorMemoryAllocation",
    rb"CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED",
    rb"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    rb"OOM when allocating tensor(?![^\n]{0,300}device:CPU)",  # TensorFlow
    rb"Allocator \(GPU_\d+_bfc\) ran out of memory[^\n]{0,200}requested by op",
    rb"(RESOURCE_EXHAUSTED|Resource exhausted): (Out of memory|Failed to allocate)",  # JAX
    rb"Error: [^\n]{0,300}CUDA_ERROR_OUT_OF_MEMORY",
)


def ran_out_of_memory(text: bytes) -> bool:
    """Whether the tail of a failed trial's output blames GPU memory."""
    return any(re.search(message, text) for message in _MESSAGES)
