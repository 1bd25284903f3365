"""Expressions made by warping the public-domain portrait of Grace Hopper that matplotlib ships."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from matplotlib import cbook
from PIL import Image
from scipy.ndimage import map_coordinates

WIDTH, HEIGHT = 240, 272
EYES = (221 + 193j, 307 + 189j)  # in the portrait, as x + iy

_NOSE = 266 + 225j
_BROWS, _INNER_BROWS = (206 + 166j, 320 + 160j), (242 + 168j, 285 + 165j)
_LIP_CORNERS, _CHIN = (230 + 276j, 303 + 273j), 269 + 305j
# Each pull is (where, how far it moves at the peak, how far it reaches), in the portrait's pixels.
EXPRESSIONS = {
    "happiness": [(_LIP_CORNERS[0], -8 - 9j, 18), (_LIP_CORNERS[1], 8 - 9j, 18)],
    "sadness": [(at, 8j, 15) for at in _LIP_CORNERS] + [(at, -6j, 12) for at in _INNER_BROWS],
    "surprise": [(at, -8j, 20) for at in (*_BROWS, *_INNER_BROWS)] + [(_CHIN, 14j, 26)],
    "anger": [(_INNER_BROWS[0], 5 + 8j, 15), (_INNER_BROWS[1], -5 + 8j, 15), (_CHIN, -6j, 24)],
}


@cache
def portrait() -> np.ndarray:
    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        return np.asarray(image.convert("L"))


def perform(expression: str, length: int, subject: int = 0, take: int = 0) -> Iterator[np.ndarray]:
    """Yield uint8 frames that go from neutral to the peak, while the head sways.

    A subject is one set of proportions and lighting. A take varies the strength and the sway.
    """
    person = np.random.default_rng(subject)
    zoom, slim, light = person.uniform((1.3, 0.92, 0.75), (1.55, 1.08, 1.05))
    rng = np.random.default_rng([subject, take, *expression.encode()])
    strength, phase = rng.uniform((0.7, 0), (1.2, 2 * np.pi))
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    grid = ((x - WIDTH / 2) * slim * (-1) ** subject + 1j * (y - HEIGHT / 2)) * zoom
    for t in range(length):
        sway = np.sin(phase + t / 9)
        at = grid * np.exp(0.03j * sway) + _NOSE + 5 * sway + 3j * np.cos(phase + t / 7)
        amount = strength * np.sin(np.pi / 2 * t / max(length - 1, 1)) ** 2
        at = at - amount * sum(
            pull * np.exp(-0.5 * (np.abs(at - where) / reach).astype(np.float32) ** 2)
            for where, pull, reach in EXPRESSIONS[expression]
        )
        grey = map_coordinates(portrait(), (at.imag, at.real), np.float32, 1, "nearest")
        yield (grey * light + rng.normal(0.5, 1, grey.shape)).clip(0, 255).astype(np.uint8)
