"""Writing whole files only, fingerprints, locks, and this project's versioned JSON."""

import hashlib
import json
import os
import re
import shutil
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

from posebox.errors import PoseboxError, reading
from posebox.progress import log

VERSION = 1  # of model folders, stage records, features and results
NAME_BYTES = 240  # file systems allow 255, and the names of our temporary files add a few


def shortened(name: str, limit: int = NAME_BYTES) -> str:
    """A file's name in at most `limit` bytes. A longer one keeps its start and suffix, and stays unique."""
    if len(os.fsencode(name)) <= limit:
        return name
    end = f"~{digest(name)}{PurePath(name).suffix[:12]}"
    room = limit - len(os.fsencode(end))
    return os.fsencode(name)[:room].decode(errors="ignore") + end


def hidden_beside(path: Path, suffix: str) -> Path:
    """The name of a hidden file or folder that belongs to a file, such as its lock."""
    target = Path(os.path.realpath(path))
    return target.with_name(f".{shortened(target.name)}.{suffix}")


def _keep_access(old: Path, new: Path) -> None:
    """Give a new file the owner, group and permissions of the one that it replaces, as far as we may."""
    status = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copymode(old, new)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, with the same suffix, that becomes `path` if the block succeeds.

    A file that was there keeps its permissions. If `path` is a link, the file that it points to is replaced,
    unless the block itself makes a link.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{os.getpid()}.{shortened(path.name)}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_file():
            partial.touch(0o600)  # the old file may be private
        yield partial
        if partial.is_symlink():
            target = path
        elif target.is_file():
            _keep_access(target, partial)
        elif target.exists():
            raise OSError("it is a folder or a device")
        partial.replace(target)
    except OSError as error:  # a full disk names no file
        raise OSError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def partial_of(name: str) -> str:
    """The name of the file that a temporary file of `replacing` was to become; empty for any other file."""
    match = re.fullmatch(r"\.\d+\.(.+)", name, re.DOTALL)
    return match[1] if match else ""


def remove_partials(path: Path) -> None:
    """Remove what killed processes left half written of a file. Call it only under that file's lock."""
    for each in Path(os.path.realpath(path)).parent.glob(".*"):
        if partial_of(each.name) == shortened(path.name):
            each.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock file, and remove it afterwards. The system releases it if the process dies."""
    from filelock import FileLock, Timeout  # slow to import, and the Python API seldom locks

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another process, which holds %s", path)
        lock.acquire()
    try:
        yield
    finally:
        # A waiter notices that the file has gone, and makes a new one. On Windows, filelock removes it.
        with suppress(OSError):
            path.unlink()
        lock.release()


def name_parts(name: str | PurePath) -> tuple[str, ...]:
    """A path's folders and name, for comparing: whichever slash it has, and however accents are stored."""
    text = unicodedata.normalize("NFKC", str(name)).replace("\\", "/")
    root = ("/",) if text.startswith("/") else ()
    return (*root, *(part for part in text.split("/") if part not in ("", ".")))


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, all or nothing."""
    with replacing(path) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))  # a file's name may not be text


def write_json_list(path: Path, entries: Iterable[object]) -> None:
    """Write a JSON list, one entry a line, without holding it."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write("[")
        separator = "\n"
        for entry in entries:
            file.write(separator + json.dumps(entry))
            separator = ",\n"
        file.write("\n]\n")


def read_text(path: Path, what: str) -> str:
    """Read UTF-8 text, with or without a byte-order mark."""
    with reading(path, what):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path, what: str) -> Any:
    """Read a JSON file."""
    with reading(path, what, RecursionError):
        return json.loads(read_text(path, what))


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Write a JSON object with the format's version."""
    write_text(path, json.dumps({"version": VERSION, **record}, indent=1) + "\n")


def read_record(path: Path, what: str) -> dict[str, Any]:
    """Read what `write_record` wrote."""
    with reading(path, what, KeyError, TypeError):
        record = read_json(path, what)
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


def digest_bytes(data: bytes) -> str:
    """What `digest_content` gives for a file of these bytes."""
    return hashlib.sha256(data).hexdigest()[:16]


def digest_content(path: Path) -> str:
    """A short fingerprint of a file's bytes; empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except (OSError, ValueError):  # the second is for a name with a null in it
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
