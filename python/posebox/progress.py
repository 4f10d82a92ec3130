"""Progress reports. They are silent until the application lets the `posebox` logger show INFO."""

import logging
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

log = logging.getLogger("posebox")


def track(
    items: Iterable | None, label: str, total: int | None = None, initial: int = 0, delay: float = 0
) -> "tqdm":
    """A progress bar with the time left; it updates rarely when the output is a file."""
    from tqdm import tqdm  # slow to import, and a short job shows no bar

    interval = 0.2 if sys.stderr.isatty() else 30
    silent = not log.isEnabledFor(logging.INFO)
    return tqdm(
        items, label, total, initial=initial, mininterval=interval, maxinterval=60, smoothing=0.05,
        disable=silent, delay=delay,
    )  # fmt: skip
