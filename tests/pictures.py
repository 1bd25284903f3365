"""Seeded uint8 inputs."""

import cv2
import numpy as np


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def texture(length, height=240, width=160, *, step=(0.4, -0.3), seed=0):
    """Smooth blobs, with weak and strong edges, that drift by `step` (x, y) each frame."""
    field = np.random.default_rng(seed).standard_normal((height + 64, width + 64))
    field = cv2.GaussianBlur(field, (0, 0), 4) + cv2.GaussianBlur(field, (0, 0), 1.5) / 8
    field = (128 + field * (20 / field.std())).astype(np.float32)
    centre = np.array([width + 63, height + 63]) / 2
    centres = centre - np.arange(length)[:, None] * step
    frames = [cv2.getRectSubPix(field, (width, height), tuple(at)) for at in centres]
    return np.stack(frames).round().clip(0, 255).astype(np.uint8)


def spiral(height, width, *, pitch=10, lit=True):
    """A line one pixel wide that winds inwards. Its edges are weak, but for a `lit` outer end."""
    corners = [(4, 4)]
    left, top, right, bottom = 4, 4, width - 5, height - 5
    while right - left > pitch and bottom - top > 2 * pitch:
        corners += [(right, top), (right, bottom), (left, bottom), (left, top + pitch)]
        left, top, right, bottom = left + pitch, top + pitch, right - pitch, bottom - pitch
    image = np.full((height, width), 100, np.uint8)
    cv2.polylines(image, [np.array(corners, np.int32)], False, 110)
    if lit:
        image[4, 4:8] = 120
    return image
