"""Image files and arrays as a stream of `Frame`s."""

import os
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image, ImageOps

from gpufer.errors import ClipError
from gpufer.video.frame import Frame, Pulse, check_size, make_layout, read_only


def still_frames(images: Iterable[np.ndarray], fps: float, skipped: int = 0) -> Iterator[Frame]:
    """Play uint8 or uint16 (H, W) images at a steady rate, after `skipped` frames' time."""
    first = None
    for index, pixels in enumerate(images, skipped):
        height, width = pixels.shape
        layout = make_layout(width, height, white=np.iinfo(pixels.dtype).max, first=first)
        first = first or layout
        yield Frame(index / fps, 1 / fps, read_only(pixels), layout)


def read_image(path: str, pulse: Pulse) -> np.ndarray:
    """The luma of an image file, upright by its EXIF tag."""
    try:
        pulse(os.path.getsize(path))
        with Image.open(path) as image:
            check_size(*image.size)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode == "F":
                raise ValueError("its pixels are floating-point, with no known range")
            if image.mode.startswith("I"):
                return np.asarray(image).clip(0, 65535).astype(np.uint16)
            return np.asarray(image.convert("L"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ClipError(f"the frame {os.path.basename(path)} cannot be used: {error}") from error
