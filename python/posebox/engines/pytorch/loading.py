"""Making batches in other processes. Threads share Python's lock, and so cannot keep up with a GPU."""

import gc
import signal
from collections.abc import Callable, Iterator
from itertools import count

import cv2
from torch.utils.data import DataLoader, Dataset

from posebox.engines.feeding import Arrays
from posebox.errors import PoseboxError


class _Batches(Dataset):
    def __init__(self, make: Callable[[int], Arrays]) -> None:
        self._make = make

    def __getitem__(self, number: int) -> Arrays | PoseboxError:
        try:
            return self._make(number)
        except PoseboxError as error:  # the loader would bury its message in a traceback
            return error


def _start_worker(_: int) -> None:
    gc.freeze()  # freeing what the parent has on a GPU would end this process
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(0)  # a forked process has none of its parent's threads


def in_processes(make: Callable[[int], Arrays], start: int, processes: int) -> Iterator[Arrays]:
    """The batches from a number on, in order. They come through shared memory.

    The processes are forked, so `make` needs no pickling, and must not use the GPU.
    """
    loader: DataLoader = DataLoader(
        _Batches(make),
        batch_size=None,
        sampler=count(start),
        num_workers=processes,
        worker_init_fn=_start_worker,
        multiprocessing_context="fork",
    )
    for batch in loader:
        if isinstance(batch, PoseboxError):
            raise batch
        yield {name: tensor.numpy() for name, tensor in batch.items()}
