"""Opening a video file, and decoding it while watching for damage."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Self, TypeVar

import av
import av.logging
from av.stream import Disposition

from gpufer.errors import ClipError
from gpufer.video.frame import Pulse, check_size

T = TypeVar("T")

_PICTURES = Disposition.attached_pic | Disposition.timed_thumbnails


class Container:
    """A file's main video stream. Whatever FFmpeg calls an error becomes a `ClipError`."""

    def __init__(self, path: str, pulse: Pulse) -> None:
        self._path, self._pulse = path, pulse
        self._others: set[str] = set()  # codecs whose complaints are not about the video
        self._log: list[tuple[int, str, str]] = []

    def __enter__(self) -> Self:
        # Some damage, such as a cut MKV, shows only in the log.
        if (av.logging.get_level() or 0) < av.logging.ERROR:
            av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        with ExitStack() as stack:
            try:
                # FFmpeg gets no name, and no protocol, so it cannot open anything else.
                file = stack.enter_context(open(os.open(self._path, os.O_RDONLY), "rb", 0))
            except OSError as error:
                raise ClipError(f"the file cannot be read: {error.strerror}") from error
            if not os.fstat(file.fileno()).st_size:
                raise ClipError("the file is empty")
            options = {"protocol_whitelist": "none"}
            self._file = self._call(
                lambda: av.open(file, "r", container_options=options),
                "not a video, or a damaged one",
            )
            stack.enter_context(self._file)
            self.stream = self._choose_stream()
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *error: object) -> None:
        self._close()

    @property
    def format(self) -> str:
        return self._file.format.name.partition(",")[0]

    @property
    def stated_seconds(self) -> float | None:
        return self._file.duration / av.time_base if self._file.duration else None

    def packets(self) -> Iterator[av.Packet]:
        packets = self._file.demux(self.stream)
        while (packet := self._call(lambda: next(packets, None))) is not None:
            self._pulse(packet.size)
            yield packet

    def frames(self, seek_pts: int | None = None) -> Iterator[av.VideoFrame]:
        """Decode from the start, or from about the key frame before `seek_pts`."""
        # An MP4's index has its edit list applied, which its frame count has not.
        listed = len(self.stream.index_entries) if self.format == "mov" else 0
        if seek_pts is not None:
            self._call(lambda: self._file.seek(seek_pts, stream=self.stream))
        count = 0
        for packet in self.packets():
            count += packet.size > 0
            frames: list[av.VideoFrame] = self._call(packet.decode)
            self._check_log()
            if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                raise ClipError("the video is damaged: FFmpeg reports a corrupt packet or frame")
            yield from frames
        if seek_pts is None and count < listed - sum(not e.size for e in self.stream.index_entries):
            raise ClipError(f"the video is cut short: it has {count} of its {listed} packets")

    def _choose_stream(self) -> av.VideoStream:
        videos = [s for s in self._file.streams.video if not s.disposition & _PICTURES]
        if not videos:
            sound = ", only audio" if self._file.streams.audio else ""
            raise ClipError(f"the file has no video stream{sound}")
        videos = [s for s in videos if s.cctx is not None]
        if not videos:
            raise ClipError("FFmpeg has no decoder for this video's codec")
        stream = max(videos, key=lambda s: (s.frames != 1, s.cctx.width * s.cctx.height))
        check_size(stream.cctx.width, stream.cctx.height)
        stream.cctx.thread_count = 1  # clips run in parallel, and the log is read on this thread
        codecs = {s.cctx.name for s in self._file.streams if s.cctx is not None}
        self._others = codecs - {stream.cctx.name}
        return stream

    def _call(self, step: Callable[[], T], fault: str = "the video is damaged") -> T:
        with av.logging.Capture() as log:
            try:
                return step()
            except (av.FFmpegError, OSError) as error:
                detail = log[0][2].strip() if log else error.strerror
                raise ClipError(f"{fault}: {detail}") from error
            finally:
                self._log += log

    def _check_log(self) -> None:
        while self._log:
            level, name, message = self._log.pop(0)
            if level <= av.logging.ERROR and name not in self._others:
                raise ClipError(f"the video is damaged: {message.strip()}")
