"""The `triton` back end: fused kernels for CUDA tensors. No call waits for the device."""

from gpufer_kernels.cuda.edges import canny, sobel
from gpufer_kernels.cuda.flow import track
from gpufer_kernels.cuda.phog import cell_sums

__all__ = ["canny", "cell_sums", "sobel", "track"]
