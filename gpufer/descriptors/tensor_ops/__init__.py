"""The `torch` back end: the descriptors defined in batched tensor ops, for any device."""

from gpufer.descriptors.tensor_ops.edges import canny, sobel
from gpufer.descriptors.tensor_ops.flow import track
from gpufer.descriptors.tensor_ops.phog import cell_sums

__all__ = ["canny", "cell_sums", "sobel", "track"]
