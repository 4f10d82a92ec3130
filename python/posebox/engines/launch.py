"""This process's place among those that torchrun started. A process that is alone never imports torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ALONE = ContextVar("alone", default=False)


@contextmanager
def alone() -> Iterator[None]:
    """Within this block, behave as if torchrun had started no other process."""
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


def _number(name: str, default: int) -> int:
    is_launched = "TORCHELASTIC_RUN_ID" in os.environ and not _ALONE.get()
    return int(os.environ.get(name, default)) if is_launched else default


def rank() -> int:
    """0 for the process that writes the logs and snapshots."""
    return _number("RANK", 0)


def world_size() -> int:
    """How many processes there are."""
    return _number("WORLD_SIZE", 1)


def local_rank() -> int:
    """This process's number among those on this machine."""
    return _number("LOCAL_RANK", 0)


def local_world_size() -> int:
    """How many processes there are on this machine."""
    return _number("LOCAL_WORLD_SIZE", 1)


def from_first_process(number: int) -> int:
    """The number that the process of rank 0 gives, which the others wait for. A solver must be open."""
    if world_size() == 1:
        return number
    import torch

    shared = torch.tensor(number)
    torch.distributed.broadcast(shared, 0)
    return int(shared)
