"""LMDBs of Caffe's Datums."""

import mmap
import shutil
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import lmdb
import numpy as np

from posebox.errors import reading
from posebox.formats.schema import message_class

Datum = message_class("Datum")
_COMMIT_BYTES = 64 << 20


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
    """The channels x height x width array of a Datum, and its label."""
    datum = Datum.FromString(value)
    array = np.frombuffer(datum.data, np.uint8) if datum.data else np.array(datum.float_data, np.float32)
    return array.reshape(datum.channels, datum.height, datum.width), datum.label


def database_size(count: int, datum_bytes: int) -> int:
    """The bytes on disk of `count` Datums. LMDB gives a large value whole pages."""
    pages = -(-(datum_bytes + 48) // mmap.PAGESIZE)
    return count * (pages * mmap.PAGESIZE + 32)


def write_database(path: Path, datums: Iterable[bytes]) -> None:
    """Write a new LMDB whose key order, and so Caffe's reading order, is the order given."""
    shutil.rmtree(path, ignore_errors=True)
    entries = ((b"%09d" % index, datum) for index, datum in enumerate(datums))
    try:
        with lmdb.open(str(path), map_size=_COMMIT_BYTES, sync=False) as database:
            for first in entries:
                block = [first, *islice(entries, _COMMIT_BYTES // (len(first[1]) + 1024))]
                used = (database.info()["last_pgno"] + 1) * mmap.PAGESIZE
                database.set_mapsize(used + _COMMIT_BYTES + sum(database_size(2, len(v)) for _, v in block))
                with database.begin(write=True) as transaction:
                    transaction.cursor().putmulti(block, append=True)
            database.sync(True)
    except lmdb.Error as error:
        raise OSError(f"{path}: cannot write the LMDB: {error}") from error


def count_entries(path: Path) -> int:
    """The number of Datums in an LMDB."""
    with reading(path, "an LMDB", lmdb.Error), lmdb.open(str(path), readonly=True, lock=False) as database:
        return database.stat()["entries"]


def read_database(path: Path) -> Iterator[tuple[np.ndarray, int]]:
    """Every Datum of an LMDB, in key order."""
    with (
        reading(path, "an LMDB", lmdb.Error),
        lmdb.open(str(path), readonly=True, lock=False) as database,
        database.begin() as transaction,
    ):
        yield from (decode_datum(value) for _, value in transaction.cursor())
