"""What a worker counts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tally:
    clips: int = 0  # finished, with rows or without
    frames: int = 0  # decoded
    size: int = 0  # bytes of input got through, as a measure of progress
    resampled: int = 0  # clips
    partial: int = 0  # clips in which the face was missing for a time, or the scene cut

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )
