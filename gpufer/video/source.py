"""One way in for every kind of source: a video, a folder of frames, or a segment of either."""

import math
import os
from collections.abc import Iterator
from itertools import dropwhile, takewhile

import numpy as np

from gpufer.errors import ClipError
from gpufer.frame_files import frame_files
from gpufer.records import Segment
from gpufer.settings import MAX_ROW_FRAMES, Settings
from gpufer.video.decode import exceeds, video_frames
from gpufer.video.frame import TICK, Frame, Pulse
from gpufer.video.images import read_image, still_frames
from gpufer.video.patch import shown

WHOLE = Segment()
TOO_LONG = f"over {MAX_ROW_FRAMES:,} frames would go into one row; split them with --window"


def read_frames(path: str | os.PathLike[str]) -> np.ndarray:
    """Every frame of a video or a folder of images, as displayed: uint8 luma (T, H, W)."""
    return np.stack([shown(frame) for frame in open_frames(os.fspath(path))])


def open_frames(
    path: str, segment: Segment = WHOLE, source_fps: float = 30, pulse: Pulse = int
) -> Iterator[Frame]:
    """Stream at least one frame. `source_fps` is the rate of a folder."""
    start = (segment.start or 0) - TICK / 2
    end = math.inf if segment.end is None else segment.end - TICK / 2
    if os.path.isdir(path):
        files = frame_files(path, segment)
        before = frame_files(path).index(files[0]) if segment.start_frame is not None else 0
        early = math.ceil(start * source_fps) if start > 0 else 0
        images = (read_image(file, pulse) for file in files[early:])
        frames = still_frames(images, source_fps, before + early)
    else:
        frames = dropwhile(lambda frame: frame.time < start, video_frames(path, segment, pulse))
    frames = takewhile(lambda frame: frame.time < end, frames)
    if (first := next(frames, None)) is None:
        raise ClipError(
            "the video has no frames" if segment == WHOLE else "the segment holds no frames"
        )
    yield first
    yield from frames


def check_length(path: str, segment: Segment, settings: Settings, pulse: Pulse = int) -> None:
    """Refuse a clip that is too long for one row, before any of it is decoded."""
    if settings.window:
        return
    frames, seconds = float(MAX_ROW_FRAMES), math.inf
    if settings.fps != "native":  # a rate within 1% is not resampled
        frames, seconds = math.inf, MAX_ROW_FRAMES / settings.fps * 1.01
    start = segment.start or 0
    if os.path.isdir(path):
        lasts = min(len(frame_files(path, segment)) / settings.source_fps, segment.end or math.inf)
        too_long = lasts - start > min(seconds, (frames + 0.5) / settings.source_fps)
    elif segment == WHOLE or (seconds < (segment.end or math.inf) - start and _is_timed(segment)):
        too_long = exceeds(path, pulse, frames=frames, seconds=start + seconds)
    else:
        return  # the row itself will tell
    if too_long:
        raise ClipError(TOO_LONG)


def _is_timed(segment: Segment) -> bool:
    return segment.start_frame is None and segment.end_frame is None
