"""Threads for work that waits on an engine, or runs in OpenCV, numpy or numba."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

MAX_WORKERS = 16  # more would mostly wait for Python's lock


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers() -> int:
    """How many threads share a job: one a core, up to a number that bounds the memory of the work in hand."""
    return min(cores(), MAX_WORKERS)


def thread_map[A, B](
    function: Callable[[A], B], items: Iterable[A], threads: int | None = None
) -> Iterator[B]:
    """`map` in order, only a few items ahead of the consumer so that memory stays flat."""
    threads = threads or workers()
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[B]] = deque()
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > 2 * threads:  # so that one slow item leaves no thread idle
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
