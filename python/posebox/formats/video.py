"""Videos, read and written by the FFmpeg within OpenCV."""

import math
import re
import shutil
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast

import cv2
import numpy as np

from posebox.errors import PoseboxError, reading
from posebox.limits import MAX_PIXELS, MIN_SIDE

_USUAL_RATE = 25  # for a file that states none
_MOST_BAD_FRAMES = 1000  # so many in a row that cannot be decoded are the end
_TICK = 0.001  # seconds; two times this near are one
_WORTH_SEEKING = 8  # seconds


class Frame(NamedTuple):
    """One picture of a video, upright."""

    number: int  # from 0, counting every frame
    time: float  # in seconds from the first frame, as the file states it
    pixels: np.ndarray


def _is_cut(path: Path) -> bool:
    """Whether an AVI, Matroska or MP4 file is shorter than it says. FFmpeg only logs that.

    Its stated length in seconds cannot tell, since that counts its sound and any frames that were edited out.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(256)
        if head.startswith(b"RIFF"):
            return size < 8 + int.from_bytes(head[4:8], "little")
        if segment := re.match(rb"\x1aE\xdf\xa3.*?\x18S\x80g\x01(?!\xff{7})(.{7})", head, re.DOTALL):
            return size < segment.end() + int.from_bytes(segment[1])
        end = 0
        while end < size and re.fullmatch(rb"ftyp|moov|mdat|moof|free|wide|skip|uuid|sidx", head[4:8]):
            length = int.from_bytes(head[:4])
            end += max(int.from_bytes(head[8:16]) if length == 1 else length or size - end, 8)
            file.seek(min(end, size))
            head = file.read(16)
    return size < end


class Video:
    """A video file. Each reading opens it anew, so one object may serve several threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as capture:
            rate = capture.get(cv2.CAP_PROP_FPS)
            self.rate = rate if 0 < rate < 1000 else _USUAL_RATE
            self.count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)  # as stated; 0 if it is not
            self.seconds = self.count / self.rate
            self.size = (
                int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
                int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
            )
        if min(self.size) < MIN_SIDE or math.prod(self.size) > MAX_PIXELS:
            raise PoseboxError(
                f"{path}: cannot be read as a video: its frames are {self.size[0]} x {self.size[1]} pixels"
            )

    @contextmanager
    def _open(self) -> Iterator[cv2.VideoCapture]:
        """FFmpeg is given the bytes and not the name, which it might take for a pattern or an address."""
        with reading(self.path, "a video"):
            file = self.path.open("rb")
        with file:
            capture = cv2.VideoCapture(cast(Any, file), cv2.CAP_FFMPEG, [])
            try:
                if not capture.isOpened():
                    raise PoseboxError(
                        f"{self.path}: cannot be read as a video: it is empty, cut short or of another kind"
                    )
                yield capture
            finally:
                capture.release()

    def frames(self, wanted: Callable[[int, float], bool] | None = None) -> Iterator[Frame]:
        """Every frame, or those for whose number and time `wanted` is true.

        If the file is cut short or damaged, this raises a PoseboxError after all the frames that it can read.
        """
        number = -1
        time = -1 / self.rate
        failures = 0  # since the last frame
        damaged_at = None
        with self._open() as capture:
            while failures < _MOST_BAD_FRAMES:
                if not capture.grab():
                    failures += 1
                    continue
                gap = self._time_after(time, capture) - time
                if failures and damaged_at is None:
                    damaged_at = max(time, 0)
                # After damage, the frames that were lost still count.
                number += 1 if damaged_at is None else max(1, round(gap * self.rate))
                time += gap
                failures = 0
                if wanted is None or wanted(number, time):
                    yield Frame(number, round(time, 4), capture.retrieve()[1])
        if number < 0:
            raise PoseboxError(f"{self.path}: cannot be read as a video: none of its frames can be decoded")
        if _is_cut(self.path):
            raise PoseboxError(
                f"{self.path}: it is cut short or damaged, and ends at {time:.1f} s of its {self.seconds:.1f}"
            )
        if damaged_at is not None:
            raise PoseboxError(
                f"{self.path}: it is damaged at {damaged_at:.1f} s; the frames that are whole were read"
            )

    def _time_after(self, time: float, capture: cv2.VideoCapture) -> float:
        """That of the frame which has just been decoded. Some formats stamp only some frames."""
        stated = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        return stated if stated > time else time + 1 / self.rate

    def _advance(self, time: float, capture: cv2.VideoCapture) -> float:
        """Decode the next frame that is whole, and give its time; at the end, infinity."""
        is_decoded = any(capture.grab() for _ in range(_MOST_BAD_FRAMES))
        return self._time_after(time, capture) if is_decoded else math.inf

    def _seek(self, target: float, capture: cv2.VideoCapture) -> float:
        """Go to a frame at or before a time. OpenCV seeks by the mean rate, so it may land too late."""
        lead = 0.0
        while True:
            start = max(target - lead, 0)
            capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * start)
            time = self._advance(-math.inf, capture)
            if time <= target + _TICK or start == 0:
                return time
            lead = 2 * lead + 1

    def frames_at(self, times: Iterable[float]) -> Iterator[tuple[float, np.ndarray]]:
        """Some times in rising order, each with the first frame from then on. Long gaps are skipped."""
        now = -1 / self.rate
        with self._open() as capture:
            for time in sorted(set(times)):
                if time - now > _WORTH_SEEKING:
                    now = self._seek(time, capture)
                while now < time - _TICK:
                    now = self._advance(now, capture)
                if now < math.inf:
                    yield time, capture.retrieve()[1]


class Sampling:
    """For `Video.frames`: wants the first `allowed` frame in each 1 / `rate` of a second, from `start` on."""

    def __init__(self, rate: float, start: float = 0, allowed: Container[int] | None = None) -> None:
        self._rate = rate
        self._start = start
        self._allowed = allowed
        self._slot = -1

    def __call__(self, number: int, time: float) -> bool:
        slot = int(time * self._rate + 0.01)
        if slot == self._slot or (self._allowed is not None and number not in self._allowed):
            return False
        self._slot = slot
        return round(time, 4) >= self._start


def write_video(path: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    """Encode frames of one size as MPEG-4, at a steady rate."""
    writer = None
    # OpenCV takes only names that are text, and says nothing if the disk fills.
    with TemporaryDirectory() as scratch:
        own = Path(scratch, "video.mp4")
        for pixels in frames:
            if writer is None:
                codec = cv2.VideoWriter.fourcc(*"mp4v")
                writer = cv2.VideoWriter(str(own), cv2.CAP_FFMPEG, codec, rate, pixels.shape[1::-1])
            writer.write(pixels)
        if writer is not None:
            writer.release()
        try:
            Video(own)
        except PoseboxError:
            raise OSError(f"FFmpeg could not encode it in {own.parent.parent}; is that disk full?") from None
        shutil.copyfile(own, path)
