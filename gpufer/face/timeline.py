"""Bringing a stretch of faces to one frame rate, since time is an axis of the descriptors."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

from gpufer.face.faces import Face, between
from gpufer.video.frame import TICK

_TOLERANCE = 0.01


class Resampler:
    """Lets faces through for as long as they keep to `fps`, and interpolates from there on."""

    def __init__(self, fps: float | str) -> None:
        self._period = None if isinstance(fps, str) else 1 / fps
        self.used = False  # whether any face had to be interpolated, dropped or repeated

    def __call__(self, faces: Iterable[Face]) -> Iterator[Face]:
        """A lone face has no motion, and gives nothing."""
        pairs = pairwise(faces)
        first = None
        for count, (face, following) in enumerate(pairs, 1):
            first = first or face
            if self._period and not (
                _keeps_to(following.time - face.time, self._period)
                and _keeps_to(following.time - first.time, count * self._period)
            ):
                self.used = True
                yield from _interpolated(chain([(face, following)], pairs), face.time, self._period)
                return
            yield face
        if first:
            yield following


def _keeps_to(seconds: float, due: float) -> bool:
    return abs(seconds - due) <= _TOLERANCE * due + TICK


def _interpolated(
    pairs: Iterable[tuple[Face, Face]], start: float, period: float
) -> Iterator[Face]:
    near, count = min(TICK, period / 8), 0
    for face, following in pairs:
        while (time := start + count * period) < following.time - near:
            if time < face.time + near:
                yield replace(face, time=time, end=time + period)
            else:
                yield between(face, following, time, time + period)
            count += 1
    while (time := start + count * period) < following.end - near:  # the last frame stays on show
        yield replace(following, time=time, end=min(time + period, following.end))
        count += 1
