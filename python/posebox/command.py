"""What the scripts in tools/ share: arguments, messages, and errors without tracebacks."""

import logging
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.interrupts import interruptible
from posebox.limits import MAX_PIXELS

# OpenCV reads these once, when it is imported. Its warnings would only repeat our errors.
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's progress, and end with one message if the user's input or machine is at fault."""
    logger = logging.getLogger("posebox")
    logger.setLevel(logging.ERROR if rank() else logging.INFO)
    logger.handlers = [logging.StreamHandler()]
    try:
        with interruptible():
            yield
    except (PoseboxError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of memory. {error}")


def finish(summary: str, errors: Sequence[str]) -> None:
    """Say what was done. If some inputs were bad, name them and fail; the other results stand."""
    if not rank():
        print(summary)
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
    parser.add_argument("--engine", default="torch", help="torch (default) or caffe")


def model_options(options: Namespace) -> dict[str, Any]:
    """What `add_model`'s options say, as the arguments of PoseEstimator or Embedder."""
    return {"model": options.model, "engine": options.engine}
