"""Processes, for work in such small pieces that threads would spend their time waiting for Python's lock."""

import os
import signal
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from math import prod
from multiprocessing import get_context, parent_process
from pathlib import Path
from threading import Thread

import numpy as np

from posebox.errors import PoseboxError
from posebox.parallel import thread_map, workers


def _exit_with_parent() -> None:
    parent = parent_process()
    if parent:
        parent.join()
        os._exit(1)


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_with_parent, daemon=True).start()


def process_map[A, B](function: Callable[[A], B], items: Iterable[A]) -> Generator[B]:
    """`thread_map` with a process for each thread. The function, the items and the results are pickled."""
    with ProcessPoolExecutor(workers(), get_context("spawn"), _start_worker) as pool:
        try:
            yield from thread_map(lambda item: pool.submit(function, item).result(), items)
        except BrokenExecutor as error:
            raise PoseboxError("a worker process ended suddenly; memory may have run out") from error


@dataclass(frozen=True)
class SharedImages:
    """Arrays of bytes in a file, so that any number of processes read one copy of them."""

    path: Path
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def write(cls, path: Path, images: Sequence[np.ndarray]) -> "SharedImages":
        """Write the file, which the caller deletes when it is done."""
        with path.open("wb") as file:
            for image in images:
                file.write(image.tobytes())
        return cls(path, tuple(image.shape for image in images))

    def read(self) -> list[np.ndarray]:
        """The arrays, which are read from the file as they are used."""
        ends = np.cumsum([prod(shape) for shape in self.shapes])
        pieces = np.split(np.asarray(np.memmap(self.path, np.uint8, "r")), ends[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]
