"""Finished int8 graphs, kept in the user's cache. Making one takes half of a first run's time."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from posebox.formats.files import digest, digest_files, replacing
from posebox.resources import cache_folder

MAX_GRAPHS = 8  # the oldest go first
_ENGINES = Path(__file__).parents[1]


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _path(key: object) -> Path:
    """The name follows the code that makes a graph too, so an upgrade never finds an old one."""
    code = sorted([*_ENGINES.glob("onnx/*.py"), *_ENGINES.glob("analysis/*.py")])
    return cache_folder() / "graphs" / f"{digest([key, digest_files(code)])}.graph"


def cached(key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which `key` must decide. A damaged or unusable cache is passed over."""
    with suppress(OSError, RuntimeError):  # the second means that the user has no home
        with _path(key).open("rb") as file:
            checksum = file.read(4)
            content = file.read()
        if checksum == _checksum(content):
            return content
    content = make()
    with suppress(OSError, RuntimeError):
        path = _path(key)
        with replacing(path) as partial:
            partial.write_bytes(_checksum(content) + content)
        for old in sorted(path.parent.glob("*.graph"), key=lambda each: each.stat().st_mtime)[:-MAX_GRAPHS]:
            old.unlink()
    return content
