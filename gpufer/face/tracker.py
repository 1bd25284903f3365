"""Following one face through a stream of frames.

The mesh runs on key frames only. Between them, the band from the eyes to the nose is registered
from frame to frame, which is both cheaper and steadier. A frame whose face does not look like
the last one is lost. If the face is back within half a second the gap is bridged; otherwise the
stretch ends, and the search starts again from the first lost frame. A cut is such a loss.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gpufer.face import locate
from gpufer.face.geometry import cut_face, cut_scene, eye_pose
from gpufer.face.locate import Mesh, five_points
from gpufer.face.nets import Nets
from gpufer.video.affine import IDENTITY, Affine, similarity
from gpufer.video.frame import TICK, Frame
from gpufer.video.patch import Patch
from gpufer_kernels.cpu import register as bands

KEY_SECONDS = 8 / 30  # by time, so that copies at other frame rates have the same key frames
KEY_FRAMES = 16  # the most between keys: smoothing looks two keys ahead
BRIDGE_SECONDS = 0.5
SEARCH_SECONDS = 0.25  # between searches while there is no face

_BAND = similarity(1.75, 17j)  # the registration grid, in aligned pixels from between the eyes
_FROM_BAND = _BAND.inverse()
_HEAD = Affine(3.4j, 4.8 + 0j, 5j)  # the same grid, on end, over the whole head
_TRACKED = 0.9  # a likeness below this needs the mesh to confirm the face
_BOX_GAIN = 0.3  # how far the mesh's box follows the mesh; at 1, its noise feeds back on itself
_KEY_CHANGE = 0.15  # the summed unlikeness, or
_KEY_TRAVEL = 24.0  # the aligned pixels moved, after which a key frame comes early
_HELD_BYTES = 128 << 20  # of luma, in the frames kept for a second look


@dataclass(slots=True)
class Sighting:
    """The face in one frame."""

    time: float
    duration: float
    patch: Patch
    scene: Patch | None  # the whole frame, if it was asked for
    motion: Affine  # from where the face was in the stretch's first frame to where it is now
    likeness: float  # to the frame before
    mesh: Mesh | None = None  # on key frames
    missed: list[float] = field(default_factory=list)  # times of the lost frames just before


def follow(
    frames: Iterable[Frame], nets: Nets, *, scenes: bool = False
) -> Iterator[Iterator[Sighting]]:
    """Yield each unbroken stretch of one face. Read a stretch to its end before the next."""
    reel = _Reel(frames)
    last = None
    while found := _find(reel, nets, last):
        track = _Track(nets, reel.origin, scenes, *found)
        yield track.run(reel)
        last = track.box


class _Reel:
    """An iterator of frames that can take some back."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._frames = iter(frames)
        self._again: deque[Frame] = deque()
        self.origin = math.inf  # the first frame's time

    def __iter__(self) -> "_Reel":
        return self

    def __next__(self) -> Frame:
        frame = self._again.popleft() if self._again else next(self._frames)
        self.origin = min(self.origin, frame.time)
        return frame

    def take_back(self, frames: deque[Frame]) -> None:
        self._again.extendleft(reversed(frames))


def _hold(held: deque[Frame], frame: Frame) -> None:
    held.append(frame)
    while len(held) > 2 and len(held) * frame.pixels.nbytes > _HELD_BYTES:
        held.popleft()


def _find(reel: _Reel, nets: Nets, last: Affine | None) -> tuple[Frame, Mesh] | None:
    """Search now and then; on finding a face, walk back to the first frame that shows it."""
    held: deque[Frame] = deque()
    due, mesh = -math.inf, None
    for frame in reel:
        _hold(held, frame)
        if frame.time >= due - TICK:
            if mesh := locate.search(nets, frame, last):
                break
            held.clear()
            due = frame.time + SEARCH_SECONDS
    else:
        mesh = locate.search(nets, held[-1], last) if held else None
    if not mesh:
        return None
    later: deque[Frame] = deque()
    while len(held) > 1 and (earlier := locate.fit(nets, held[-2], mesh.box)):
        later.appendleft(held.pop())
        mesh = earlier
    reel.take_back(later)
    # Flow is measured from this frame, so its mesh gets one more pass to converge.
    return held[-1], locate.fit(nets, held[-1], mesh.box) or mesh


class _Track:
    """One stretch. `pose` maps aligned pixels, counted from between the eyes, to the frame."""

    def __init__(self, nets: Nets, origin: float, scenes: bool, frame: Frame, mesh: Mesh) -> None:
        self._nets, self._origin, self._scenes = nets, origin, scenes
        self._template, self._band = np.zeros((2, bands.BAND_SIZE), np.float32)
        self._pose = eye_pose(five_points(mesh.points))
        self._drift = 0j  # the last step, as a guess at the next
        self._unrest = 0.03  # the greatest unlikeness of late
        self._hidden = False  # whether a frame since the last sighting showed no face
        self._last = self._sighting(frame, cut_face(frame, self._pose), IDENTITY, 1.0, mesh)
        self._anchor(mesh, mesh.box)

    def run(self, reel: _Reel) -> Iterator[Sighting]:
        yield self._last
        held: deque[Frame] = deque()
        missed: list[float] = []
        for frame in reel:
            _hold(held, frame)
            if missed and frame.time - missed[0] > BRIDGE_SECONDS + TICK:
                break
            if self._advance(frame, lost=bool(missed)):
                self._last.missed, missed = missed, []
                held.clear()
                yield self._last
            else:
                missed.append(frame.time)
        reel.take_back(held)

    def _advance(self, frame: Frame, *, lost: bool) -> bool:
        """Move on to `frame`, if it shows this face."""
        guess = self._pose._replace(origin=self._pose.origin + self._drift)
        patch, pose, likeness = self._register(frame, guess)
        mesh = None
        if lost or likeness < _TRACKED or self._is_key(frame, pose, likeness):
            if likeness >= _TRACKED:
                mesh = locate.fit(self._nets, frame, pose @ self._box_in_face)
            else:
                mesh = locate.settle(self._nets, frame, self.box)
                mesh = mesh or locate.search_near(self._nets, frame, self.box)
                if mesh:
                    again = self._register(frame, eye_pose(five_points(mesh.points)))
                    if again[2] > likeness:
                        patch, pose, likeness = again
            self._hidden |= not mesh
            if not mesh or not self._is_same_face(frame, pose, likeness):
                return False

        self._hidden, self._unrest = False, max(1 - likeness, 0.8 * self._unrest)
        motion = pose @ self._pose.inverse() @ self._last.motion
        self._last = self._sighting(frame, patch, motion, likeness, mesh)
        self._drift = 0j if lost else pose.origin - self._pose.origin
        self._pose = pose
        if mesh:
            self._anchor(mesh, self.box.towards(mesh.box, _BOX_GAIN if likeness >= _TRACKED else 1))
        else:
            self._template, self._band = self._band, self._template
            self._change += 1 - likeness
            self._since_key += 1
        return True

    @property
    def box(self) -> Affine:
        return self._pose @ self._box_in_face

    def _sighting(
        self, frame: Frame, patch: Patch, motion: Affine, likeness: float, mesh: Mesh | None
    ) -> Sighting:
        scene = cut_scene(frame, self._pose) if self._scenes else None
        return Sighting(frame.time, frame.duration, patch, scene, motion, likeness, mesh)

    def _register(self, frame: Frame, guess: Affine) -> tuple[Patch, Affine, float]:
        patch, grid = cut_face(frame, guess), guess @ _BAND
        turn, shift = bands.register(
            patch.pixels, *(patch.from_shown @ grid), self._template, self._band
        )
        pose = grid @ similarity(turn, shift) @ _FROM_BAND
        if abs(shift) + 64 * abs(turn - 1) > 4:  # the patch's margin is nearly used up
            patch = cut_face(frame, pose)
        likeness = bands.likeness(self._template, self._band)
        if likeness < _TRACKED:  # a blink changes the band, but hardly the head
            heads = np.zeros((2, bands.BAND_SIZE), np.float32)
            _sample(self._last.patch, self._pose @ _HEAD, heads[0])
            _sample(patch, pose @ _HEAD, heads[1])
            likeness = bands.likeness(*heads)
        return patch, pose, likeness

    def _is_key(self, frame: Frame, pose: Affine, likeness: float) -> bool:
        travel = abs(pose.origin - self._key_pose.origin) / abs(pose.ex)
        return (
            self._slot(frame.time) > self._key_slot
            or self._since_key + 1 >= KEY_FRAMES
            or self._change + 1 - likeness > _KEY_CHANGE
            or travel > _KEY_TRAVEL
        )

    def _is_same_face(self, frame: Frame, pose: Affine, likeness: float) -> bool:
        """A head cannot leap, change its size at once, or suddenly look different.

        On acted clips, unlikeness stayed under 0.15 unless the frames before were restless too.
        Between different people it was over 0.2.
        """
        seconds = frame.time - self._last.time if self._hidden else frame.duration
        leap = abs(pose.origin - self._pose.origin) / abs(pose.ex)  # in aligned pixels
        growth = abs(math.log(abs(pose.ex / self._pose.ex)))
        allowed = min(max(0.17 + 6 * self._unrest, 0.45 if seconds > 0.06 else 0), 0.7)
        return 1 - likeness < allowed and leap < 25 + 900 * seconds and growth < 0.12 + 2 * seconds

    def _slot(self, time: float) -> int:
        return math.floor((time - self._origin + TICK) / KEY_SECONDS)

    def _anchor(self, mesh: Mesh, box: Affine) -> None:
        """Put the band back on the eyes and nose of a key frame, so that it cannot drift."""
        self._pose = self._key_pose = eye_pose(five_points(mesh.points))
        self._box_in_face = self._pose.inverse() @ box
        self._key_slot, self._since_key, self._change = self._slot(self._last.time), 0, 0.0
        _sample(self._last.patch, self._pose @ _BAND, self._template)


def _sample(patch: Patch, grid: Affine, band: np.ndarray) -> None:
    bands.sample_band(patch.pixels, *(patch.from_shown @ grid), band)
