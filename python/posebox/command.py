"""What the scripts in tools/ share: arguments, messages, and errors without tracebacks."""

import io
import logging
import os
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from posebox.engines.launch import rank
from posebox.engines.tuning import tune_process
from posebox.errors import PoseboxError
from posebox.interrupts import interruptible
from posebox.limits import MAX_PIXELS, MIN_BOX_SCORE, VIDEO_RATE

# OpenCV reads these once, when it is imported. Its warnings would only repeat our errors.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
# A playlist that is named like a video must not lead FFmpeg to other files, or to the network.
os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "protocol_whitelist;none")


def _set_up() -> None:
    """The settings of the whole process, which the library leaves to its caller."""
    from PIL import Image

    tune_process()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit would refuse a phone's 200 megapixels
    warnings.filterwarnings("ignore", module="PIL")  # of damaged EXIF and the like, with no file's name
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may not be text
    logger = logging.getLogger("posebox")
    logger.setLevel(logging.ERROR if rank() else logging.INFO)
    logger.handlers = [logging.StreamHandler()]


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's progress, and end with one message if the user's input or machine is at fault."""
    try:
        with interruptible():
            _set_up()
            yield
    except PoseboxError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain as it exits
        sys.exit(1)
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of memory. {error}")


def finish(summary: str, errors: Sequence[str], notes: Sequence[str] = ()) -> None:
    """Say what was done. If some inputs were bad, name them and fail; the other results stand."""
    if rank():
        return
    print("\n".join([*notes, summary]))
    if errors:
        sys.exit("\n".join(f"error: {error}" for error in errors))


def count(text: str) -> int:
    """A positive whole number."""
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def user_path(text: str) -> Path:
    """A path, whose ~ the shell may have left alone."""
    return Path(text).expanduser()


def add_model(parser: ArgumentParser, default: str, shipped: str) -> None:
    """The options of a command that runs a trained model."""
    text = f"a model's folder, or a shipped one: {shipped} (default: {default})"
    parser.add_argument("--model", type=user_path, default=default, help=text)
    parser.add_argument("--engine", help="onnx, torch or caffe (default: onnx, or torch if that has a GPU)")
    text = "cpu, cuda or cuda:1 (default: DEVICE in the environment, or else the best that works)"
    parser.add_argument("--device", default=os.environ.get("DEVICE") or None, help=text)
    text = "default: int8 on a CPU if the model has passed its check in int8, and else float32"
    parser.add_argument("--precision", choices=("float32", "int8"), help=text)


def frame_rate(text: str) -> float:
    """A number of frames a second."""
    with suppress(ValueError):
        if 0.01 <= float(text) <= 1000:
            return float(text)
    raise ArgumentTypeError(f"'{text}' is not a number from 0.01 to 1000")


def add_people(parser: ArgumentParser, kinds: bool = False) -> None:
    """The options that say how people are found. With `kinds`, an image may also be one person's crop."""
    text = "the folder of a model from make people-train (default: the shipped one, people)"
    parser.add_argument("--detector", type=user_path, help=text)
    text = (
        "people's boxes, in place of a detector: a CSV, COCO's or AlphaPose's JSON, or MOT's or YOLO's files"
    )
    parser.add_argument("--boxes", type=user_path, help=text)
    text = "the name or id of the boxes' category that is people, if that cannot be told; may be repeated"
    parser.add_argument("--category", action="append", default=[], help=text)
    text = f"leave out the boxes that score under this (default: {MIN_BOX_SCORE})"
    parser.add_argument("--min-score", type=float, default=MIN_BOX_SCORE, help=text)
    text = f"the frames of a video that are looked at in each second (default: {VIDEO_RATE:g})"
    parser.add_argument("--rate", type=frame_rate, default=VIDEO_RATE, help=text)
    if kinds:
        text = "take every image for one person's crop, or for a scene to search (default: tell them apart)"
        parser.add_argument("--as", dest="kind", choices=("crops", "scenes"), help=text)


def parse_with_people(parser: ArgumentParser) -> Namespace:
    """The command line of a parser that has `add_people`'s options."""
    options = parser.parse_args()
    if options.category and not options.boxes:
        parser.error("--category is for --boxes")
    return options


def model_options(options: Namespace) -> dict[str, Any]:
    """What `add_model`'s options say, as the arguments of PoseEstimator or Embedder."""
    return {name: getattr(options, name) for name in ("model", "engine", "device", "precision")}
