"""Long jobs over many images, in pieces that outlive a crash and that torchrun's processes share."""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from posebox.engines.launch import rank, world_size
from posebox.formats.files import replacing
from posebox.progress import track

Item = TypeVar("Item")
Arrays = dict[str, np.ndarray]
CHUNK = 512  # a whole number of every batch, so that the cuts change no result


def in_chunks(
    folder: Path, label: str, items: Sequence[Item], work: Callable[[Sequence[Item]], Arrays]
) -> Arrays:
    """The arrays that `work` gives, joined. Only the first process gets them; the others get none."""
    paths = {start: folder / "chunks" / f"{start}.npz" for start in range(0, len(items), CHUNK)}
    own = [start for start in list(paths)[rank() :: world_size()] if not paths[start].exists()]
    with track(None, label, sum(len(items[start : start + CHUNK]) for start in own)) as bar:
        for start in own:
            with replacing(paths[start]) as partial:
                np.savez(partial, **work(items[start : start + CHUNK]))  # type: ignore[arg-type]
            bar.update(len(items[start : start + CHUNK]))
    if rank():
        return {}
    while not all(path.exists() for path in paths.values()):  # torchrun stops us if another process dies
        time.sleep(0.1)
    chunks = [dict(np.load(path)) for path in paths.values()]
    return {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in list(chunks[0])}


def drop_chunks(folder: Path) -> None:
    """Once the stage is whole."""
    shutil.rmtree(folder / "chunks", ignore_errors=True)
