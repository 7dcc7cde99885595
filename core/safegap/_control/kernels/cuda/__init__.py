"""The fused CUDA back end: the native kernel's source, compiled for a GPU on first use."""

from safegap._control.kernels.cuda.choice import describe, kernel

__all__ = ["describe", "kernel"]
