"""Long jobs over many images, in pieces that outlive a crash and that torchrun's processes share."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from posebox.engines.launch import rank, world_size
from posebox.formats.files import digest, hidden_beside, locked, remove_partials, replacing
from posebox.progress import track

Arrays = dict[str, Any]
CHUNK = 256  # a whole number of every batch, so that the cuts change no result


def save_piece(path: Path, arrays: Arrays) -> None:
    """Write a piece, all or nothing."""
    with replacing(path) as partial:
        np.savez(partial, **arrays)


def load_piece(path: Path) -> Arrays:
    """Read a piece, once it is there."""
    while not path.exists():  # it is another process's, and torchrun stops us if that one dies
        time.sleep(0.1)
    with np.load(path) as saved:
        return dict(saved)


def in_chunks[Item](
    folder: Path,
    label: str,
    items: Sequence[Item],
    work: Callable[[Sequence[Item]], Arrays],
    size: int = CHUNK,
) -> Iterator[Arrays]:
    """Do this process's share of the work. The first process then gets every piece's arrays, in order."""
    paths = {start: folder / "chunks" / f"{start}.npz" for start in range(0, len(items), size)}
    own = [start for start in list(paths)[rank() :: world_size()] if not paths[start].exists()]

    def save(start: int) -> int:
        piece = items[start : start + size]
        save_piece(paths[start], work(piece))
        return len(piece)

    if len(own) == 1:  # a bar would have nothing to show
        save(own[0])
    elif own:
        with track(None, label, sum(min(size, len(items) - start) for start in own), delay=1) as bar:
            for start in own:
                bar.update(save(start))
    return map(load_piece, [] if rank() else paths.values())


def joined(pieces: Iterable[Arrays]) -> Arrays:
    """The pieces' arrays, end to end."""
    held = list(pieces)
    return {
        name: np.concatenate([piece.pop(name) for piece in held]) for name in list(held[0] if held else ())
    }


def drop_chunks(folder: Path) -> None:
    """Once what they were for is whole."""
    shutil.rmtree(folder / "chunks", ignore_errors=True)


@contextmanager
def job(output: Path, inputs: object) -> Iterator[Path]:
    """A hidden folder for the pieces of a user's file, named after their inputs. It goes at the end."""
    scratch = hidden_beside(output, "work")
    folder = scratch / digest(inputs)
    if rank():
        yield folder
        return
    with locked(hidden_beside(output, "lock")):
        remove_partials(output)
        for other in set(scratch.glob("*")) - {folder}:  # of a stopped job with other inputs
            shutil.rmtree(other, ignore_errors=True)
        yield folder
        shutil.rmtree(scratch, ignore_errors=True)
