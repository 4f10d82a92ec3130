"""Writing whole files only, fingerprints, locks, and this project's versioned JSON."""

import fcntl
import hashlib
import json
import os
import shutil
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from posebox.errors import PoseboxError, reading
from posebox.progress import log

VERSION = 1  # of model folders, stage records, features and results


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:  # a full disk names no file
        raise OSError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock file, and remove it afterwards. The system releases it if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.info("Waiting for another process, which holds %s", path)
                fcntl.flock(lock, fcntl.LOCK_EX)
            if os.fstat(lock.fileno()).st_nlink:  # else its last holder has removed it, so begin again
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


def name_parts(name: str | PurePath) -> tuple[str, ...]:
    """A path's folders and name, for comparing: whichever slash it has, and however accents are stored."""
    return PureWindowsPath(unicodedata.normalize("NFKC", str(name))).parts


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, all or nothing."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")  # a file's name may not be text


def write_json_list(path: Path, entries: Iterable[object]) -> None:
    """Write a JSON list, one entry a line, without holding it."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write("[")
        file.writelines(f"{',' * bool(index)}\n{json.dumps(entry)}" for index, entry in enumerate(entries))
        file.write("\n]\n")


def read_text(path: Path, what: str) -> str:
    """Read UTF-8 text, with or without a byte-order mark."""
    with reading(path, what):
        return path.read_text(encoding="utf-8-sig")


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Write a JSON object with the format's version."""
    write_text(path, json.dumps({"version": VERSION, **record}, indent=1) + "\n")


def read_record(path: Path, what: str) -> dict[str, Any]:
    """Read what `write_record` wrote."""
    with reading(path, what, KeyError, TypeError, RecursionError):
        record = json.loads(read_text(path, what))
        check_version(path, record["version"])
    del record["version"]
    return record


def check_version(path: Path, version: int) -> None:
    """Refuse a file from a later release."""
    if version > VERSION:
        raise PoseboxError(f"{path}: format version {version} is newer than this posebox reads ({VERSION})")


def digest(value: object) -> str:
    """A short fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def digest_files(paths: Iterable[Path]) -> str:
    """A short fingerprint of the names and contents of files, wherever they lie."""
    total = hashlib.sha256()
    for path in paths:
        total.update(os.fsencode(path.name))
        with reading(path, "a file"), path.open("rb", buffering=0) as file:
            while block := file.read(1 << 16):
                total.update(block)
    return total.hexdigest()[:12]


def digest_content(path: Path) -> str:
    """A short fingerprint of a file's bytes; empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ""


def stamps(paths: Iterable[Path]) -> list[tuple[int, int]]:
    """The sizes and times of those files that exist, which change if they do."""
    return [(each.st_size, each.st_mtime_ns) for each in map(Path.stat, filter(Path.exists, paths))]


def require_space(folder: Path, size: int, what: str) -> None:
    """Stop before writing `size` bytes that the disk cannot hold."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise PoseboxError(
            f"{folder}: {what} needs {size / 1e9:.3g} GB and {free / 1e9:.3g} GB are free. "
            "Free some space, or write to another disk (OUTPUT or --out). Fewer ITERS need smaller LMDBs."
        )
