"""Real files from other projects' test suites."""

import csv

import av
import numpy as np
import pytest

import gpufer
from bench.media import filtered

# What FFmpeg's own autorotation inserts for each tagged file.
TURNS = {
    "dolbyVision-hdr.MOV": "clock",
    "h265_with_metadata_track.mp4": "clock",
    "sample_rotate_and_reflect.mp4": "cclock_flip",
    "nasa_13013_rotated.mp4": "cclock",
}


def test_each_decodes_as_ffmpeg_shows_it(data):
    with (data / "awkward/streams.tsv").open() as file:
        streams = list(csv.DictReader(file, delimiter="\t"))
    assert streams
    for stream in streams:
        path = data / "awkward" / stream["file"]
        if not stream["decoded_frames"]:
            with pytest.raises(gpufer.GpuferError, match="only audio"):
                gpufer.read_frames(path)
            continue
        frames = gpufer.read_frames(path)
        assert len(frames) == int(stream["decoded_frames"]), path
        aspect = (stream["pixel_aspect"] or "1:1").replace(":", "/")
        with av.open(path) as container:
            levels = "pc" if next(container.decode(video=0)).color_range == 2 else "tv"
        scale = f"round(iw*{aspect}):ih:flags=bilinear:in_range={levels}:out_range=pc"
        scale += ":in_color_matrix=bt601:out_color_matrix=bt601"  # the stored luma, unconverted
        filters = [("scale", scale), ("format", "gray")]
        filters += [("transpose", TURNS[path.name])] if stream["rotation"] else []
        theirs = next(filtered(path, *filters)).to_ndarray()
        assert np.abs(frames[0].astype(int) - theirs).mean() < 2.5, path
