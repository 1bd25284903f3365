"""The `numba` back end. It takes and gives NumPy arrays, and never imports torch.

Each op takes `threads`, which changes no bit of its result.
"""

from gpufer_kernels.cpu.edges import canny, sobel
from gpufer_kernels.cpu.flow import track
from gpufer_kernels.cpu.phog import cell_sums

__all__ = ["canny", "cell_sums", "sobel", "track"]
