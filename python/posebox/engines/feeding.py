"""Batches for a net that has Input layers in place of Data layers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np

from posebox.engines.launch import local_world_size, rank, world_size
from posebox.errors import PoseboxError
from posebox.formats.prototxt import Message
from posebox.parallel import MAX_WORKERS, cores, thread_map

Arrays = dict[str, np.ndarray]


def loader_threads() -> int:
    """How many workers prepare batches: one for each of this process's cores, but the one that steps."""
    return max(1, min(cores() // local_world_size() - 1, MAX_WORKERS))


def made_ahead(make: Callable[[int], Arrays], start: int, for_gpu: bool) -> Iterator[Arrays]:
    """The batches from a number on. Threads make them for a CPU, and processes for PyTorch on a GPU."""
    if not for_gpu:
        return thread_map(make, count(start), loader_threads())
    from posebox.engines.pytorch.loading import in_processes

    return in_processes(make, start, loader_threads())


@lru_cache(2)
def _epoch(seed: int, number: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, number]).permutation(count)


def shuffled(seed: int, number: int, count: int) -> int:
    """Which of `count` items a run's sample shows. Each epoch is shuffled anew."""
    epoch, place = divmod(number, count)
    return int(_epoch(seed, epoch, count)[place])


@dataclass(frozen=True)
class Feed:
    """`sample` gives one row of each input, from its number in the run.

    `finish` changes each whole batch. It runs in the process that trains, so it may use the GPU.
    """

    sample: Callable[[int], Arrays]
    batch_size: int
    finish: Callable[[Arrays], Arrays] | None = None

    def _batch(self, iteration: int) -> Arrays:
        rows = self.batch_size // world_size()
        first = iteration * self.batch_size + rank() * rows
        samples = [self.sample(number) for number in range(first, first + rows)]
        return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}

    def batches(self, solver: Message, start: int, for_gpu: bool = False) -> Iterator[Arrays]:
        """This process's rows of each batch, made ahead of their use."""
        if solver.get("iter_size", 1) != 1 or "test_iter" in solver:
            solver.fail("a net that trains from Input layers can have no iter_size or test_iter")
        if self.batch_size % world_size():
            raise PoseboxError(f"a batch of {self.batch_size} does not divide among {world_size()} processes")
        made = made_ahead(self._batch, start, for_gpu)
        return thread_map(self.finish, made, loader_threads()) if self.finish else made
