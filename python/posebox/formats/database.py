"""LMDBs of Caffe's Datums."""

import mmap
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from posebox.errors import reading
from posebox.extras import explaining
from posebox.formats.schema import message_class
from posebox.parallel import thread_map

if TYPE_CHECKING:  # it comes with the extra [train], so it is imported only where an LMDB is opened
    import lmdb

Datum = message_class("Datum")
Entries = list[tuple[bytes, bytes]]  # keys and values
_COMMIT_BYTES = 8 << 20


def encode_datum(array: np.ndarray, label: int) -> bytes:
    """A channels x height x width array as a Datum: bytes as pixels, anything else as floats."""
    channels, height, width = array.shape
    datum = Datum(channels=channels, height=height, width=width, label=label)
    if array.dtype == np.uint8:
        datum.data = array.tobytes()
    else:
        datum.float_data.extend(array.ravel().tolist())
    return datum.SerializeToString()


def decode_datum(value: bytes) -> tuple[np.ndarray, int]:
    """The channels x height x width array of a Datum, or its encoded image's bytes, and its label."""
    datum = Datum.FromString(value)
    array = np.frombuffer(datum.data, np.uint8) if datum.data else np.array(datum.float_data, np.float32)
    return array if datum.encoded else array.reshape(datum.channels, datum.height, datum.width), datum.label


def database_size(count: int, datum_bytes: int) -> int:
    """The bytes on disk of `count` Datums. LMDB gives a large value whole pages."""
    pages = -(-(datum_bytes + 48) // mmap.PAGESIZE)
    return count * (pages * mmap.PAGESIZE + 32)


def _transactions(datums: Iterable[bytes]) -> Iterator[Entries]:
    """The Datums with their keys, in lists of about _COMMIT_BYTES."""
    entries = ((b"%09d" % index, datum) for index, datum in enumerate(datums))
    for first in entries:
        yield [first, *islice(entries, _COMMIT_BYTES // database_size(1, len(first[1])))]


def _commit(database: "lmdb.Environment", entries: Entries) -> None:
    """Append entries, after making more room than they can need."""
    used = (database.info()["last_pgno"] + 1) * mmap.PAGESIZE
    needed = sum(len(datum) for _, datum in entries) + len(entries) * mmap.PAGESIZE
    database.set_mapsize(used + 2 * needed + _COMMIT_BYTES)
    with database.begin(write=True) as transaction:
        transaction.cursor().putmulti(entries, append=True)


def write_database(path: Path, datums: Iterable[bytes]) -> None:
    """Write a new LMDB whose key order, and so Caffe's reading order, is the order given.

    While this thread takes the next Datums, a second commits the last ones, and a third waits for the disk.
    """
    with explaining(f"writing {path}"):
        import lmdb

    shutil.rmtree(path, ignore_errors=True)
    try:
        with (
            lmdb.open(str(path), map_size=_COMMIT_BYTES, sync=False) as database,
            (path / "data.mdb").open("r+b") as file,
            ThreadPoolExecutor(1) as flusher,
        ):
            flushes = []
            for _ in thread_map(partial(_commit, database), _transactions(datums), 1):
                flushes.append(flusher.submit(os.fsync, file))
            for flush in flushes:
                flush.result()
    except lmdb.Error as error:
        raise OSError(f"{path}: cannot write the LMDB: {error}") from error


class Database:
    """An LMDB's values by their position in key order. Use `open`: a process may open an LMDB only once."""

    _opened: ClassVar[WeakValueDictionary[Path, "Database"]] = WeakValueDictionary()

    def __init__(self, path: Path) -> None:
        with explaining(f"reading {path}"):
            import lmdb

        with reading(path, "an LMDB", lmdb.Error):
            self._environment = lmdb.open(str(path), readonly=True, lock=False)
            page = self._environment.stat()["psize"]  # that of the machine that wrote it
            if (path / "data.mdb").stat().st_size <= self._environment.info()["last_pgno"] * page:
                raise ValueError("it is cut short")  # reading past its end would kill the process
            self._count = self._environment.stat()["entries"]

    @classmethod
    def open(cls, path: Path) -> "Database":
        """Open an LMDB for reading, from any number of threads."""
        path = path.resolve()
        return cls._opened[path] if path in cls._opened else cls._opened.setdefault(path, cls(path))

    @cached_property
    def _keys(self) -> list[bytes]:
        with self._environment.begin() as transaction:
            return list(transaction.cursor().iternext(values=False))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> bytes:
        with self._environment.begin() as transaction:
            if index == 0 and (cursor := transaction.cursor()).first():  # without listing every key
                return cursor.value()
            return transaction.get(self._keys[index], b"")

    def read_pixels(self, indices: Iterable[int]) -> tuple[np.ndarray, np.ndarray] | None:
        """Many Datums at once: their N x channels x height x width bytes, and their labels.

        Gives None unless they all hold plain pixels of one size. `decode_datum` reads the other kinds.
        """
        keys = self._keys
        with self._environment.begin() as transaction:
            datums = [Datum.FromString(transaction.get(keys[index], b"")) for index in indices]
        shapes = {(datum.channels, datum.height, datum.width) for datum in datums}
        if len(shapes) != 1 or any(datum.encoded for datum in datums):
            return None
        shape = shapes.pop()
        pixels = [datum.data for datum in datums]
        if min(shape) < 1 or set(map(len, pixels)) != {prod(shape)}:
            return None
        batch = np.frombuffer(bytearray().join(pixels), np.uint8).reshape(-1, *shape)
        return batch, np.array([datum.label for datum in datums], np.float32)
