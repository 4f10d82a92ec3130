"""Threads for work that waits on an engine, or runs in OpenCV, numpy or numba."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def thread_map(function: Callable[[A], B], items: Iterable[A], threads: int = 2) -> Iterator[B]:
    """`map` in order, only a few items ahead of the consumer so that memory stays flat."""
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[B]] = deque()
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
