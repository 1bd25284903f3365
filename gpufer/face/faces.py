"""The aligned face of one frame, and the three ways to get a stream of them."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from PIL import Image

from gpufer.errors import GpuferError
from gpufer.face.geometry import eye_pose, to_eyes
from gpufer.face.locate import five_points
from gpufer.face.tracker import KEY_SECONDS, Sighting
from gpufer.video.affine import IDENTITY, Affine
from gpufer.video.frame import Frame
from gpufer.video.patch import Patch, picture, shown
from gpufer_kernels.constants import HEIGHT, WIDTH
from gpufer_kernels.rules import lerp

FIRST_KEYS = 3  # the key frames that fix the nose's row


@dataclass(frozen=True, slots=True)
class Face:
    time: float
    end: float  # when the next frame is due
    image: np.ndarray  # uint8 (HEIGHT, WIDTH), before contrast is normalised
    quality: float = 1.0
    view: Affine = IDENTITY  # from `image` to the frame as shown
    points: np.ndarray | None = None  # complex (5,), in the frame as shown
    mesh: np.ndarray | None = None  # complex (468,), in `image`
    scenes: tuple[tuple[Patch, float], ...] = ()  # the whole frame, or a weighted mix of them

    def seen_from(self, view: Affine) -> np.ndarray:
        """The image that another frame's alignment gives."""
        views = [patch.warp(view, WIDTH, HEIGHT) * np.float32(part) for patch, part in self.scenes]
        return _levels(sum(views[1:], views[0]))


def between(first: Face, second: Face, time: float, end: float) -> Face:
    """Interpolate between two faces."""
    part = (time - first.time) / (second.time - first.time)

    def mix(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
        return None if a is None else lerp(a, b, part)

    return Face(
        time,
        end,
        _levels(lerp(first.image.astype(np.float32), second.image, part)),
        lerp(first.quality, second.quality, part),
        first.view.towards(second.view, part),
        mix(first.points, second.points),
        mix(first.mesh, second.mesh),
        (
            *((patch, weight * (1 - part)) for patch, weight in first.scenes),
            *((patch, weight * part) for patch, weight in second.scenes),
        ),
    )


def resized_faces(frames: Iterable[Frame]) -> Iterator[Face]:
    """For frames that are faces already."""
    for frame in frames:
        image = Image.fromarray(shown(frame)).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)
        yield Face(frame.time, frame.time + frame.duration, np.asarray(image))


def marked_faces(frames: Iterable[Frame], points: np.ndarray) -> Iterator[Face]:
    """For frames whose five points are given, as complex (T, 5). They are not smoothed."""
    shift = to_eyes(list(points[:: round(KEY_SECONDS * 30)][:FIRST_KEYS]))
    for frame, five in zip_longest(frames, points):
        if frame is None or five is None:
            fault = "fewer" if frame is None else "more"
            raise GpuferError(f"got landmarks for {len(points)} frames, but the clip has {fault}")
        view = eye_pose(five) @ shift
        image = picture(frame, view, WIDTH, HEIGHT)
        yield Face(frame.time, frame.time + frame.duration, image, 1.0, view, five)


def tracked_faces(stretch: Iterable[Sighting]) -> Iterator[Face]:
    """For a tracked stretch. Lost frames are filled in from their neighbours, with quality 0."""
    last = None
    for sighting, mesh, shift in _smoothed(stretch):
        points = five_points(mesh)
        view = eye_pose(points) @ shift
        face = Face(
            sighting.time,
            sighting.time + sighting.duration,
            sighting.patch.warp(view, WIDTH, HEIGHT),
            max(sighting.likeness, 0.0),
            view,
            points,
            (mesh - view.origin) / view.ex,
            ((sighting.scene, 1.0),) if sighting.scene else (),
        )
        if last:
            for time, end in zip(sighting.missed, [*sighting.missed[1:], face.time], strict=False):
                yield replace(between(last, face, time, end), quality=0.0)
        yield (last := face)


def _smoothed(stretch: Iterable[Sighting]) -> Iterator[tuple[Sighting, np.ndarray, Affine]]:
    """Give every sighting a mesh: a cubic B-spline through the keys, in the face's moving frame.

    Smoothing in the image's own frame would lag behind the head, and make false temporal edges.
    """
    keys: deque[np.ndarray] = deque(maxlen=4)
    runs: deque[list[Sighting]] = deque()  # each from a key frame up to the next
    shift = None

    def settle(key: np.ndarray) -> Iterator[tuple[Sighting, np.ndarray, Affine]]:
        nonlocal shift
        keys.extend([key] if keys else [key, key])
        if len(keys) < 4:
            return
        shift = shift or to_eyes([five_points(key) for key in list(keys)[-FIRST_KEYS:]])
        run = runs.popleft()
        start, end = run[0].time, runs[0][0].time if runs else run[-1].time + run[-1].duration
        u = np.array([(sighting.time - start) / (end - start) for sighting in run])
        meshes = (u[:, None] ** np.arange(4)) @ (_B_SPLINE @ np.array(keys))
        for sighting, mesh in zip(run, meshes, strict=True):
            yield sighting, mesh * sighting.motion.ex + sighting.motion.origin, shift

    for sighting in stretch:
        if sighting.mesh:
            runs.append([sighting])
            yield from settle(sighting.motion.inverse()(sighting.mesh.points))
        else:
            runs[-1].append(sighting)
    while runs:
        yield from settle(keys[-1])


_B_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


def _levels(image: np.ndarray) -> np.ndarray:
    return (image + np.float32(0.5)).astype(np.uint8)
