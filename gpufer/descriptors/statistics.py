"""The blocks beyond the paper, for clips that return to neutral."""

import numpy as np


def motion(tracks: np.ndarray) -> np.ndarray:
    """Each point's mean speed in x and y, then its spread in x and y, from (T, points, 2)."""
    speed = np.abs(np.diff(tracks, axis=0)).mean(0, dtype=np.float64)
    return np.concatenate((speed, (tracks - tracks[0]).std(0, dtype=np.float64)), 1)


def head(eyes: np.ndarray) -> np.ndarray:
    """The spread, range and mean speed of the head's x, y, log scale and roll.

    `eyes` is complex (T, 2). Shifts are in eye distances, along the first frame's axes.
    """
    across = eyes[:, 1] - eyes[:, 0]
    shift, turn = eyes.mean(1) / across[0], across / across[0]
    series = np.stack((shift.real, shift.imag, np.log(np.abs(turn)), np.unwrap(np.angle(turn))))
    return np.stack((series.std(1), np.ptp(series, 1), np.abs(np.diff(series)).mean(1)), 1)


def apex(tracks: np.ndarray) -> int:
    """The frame, after the first, in which the points are farthest from where they began."""
    return 1 + int(np.linalg.norm(tracks[1:] - tracks[0], axis=2).mean(1).argmax())
