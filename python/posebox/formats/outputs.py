"""Writing where a user says, without replacing a file that posebox did not write."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from posebox.errors import PoseboxError
from posebox.formats.files import digest_content, locked, read_record, replacing, write_record

# How each kind of file that we write begins. Release 0.1's pages have no generator.
PAGE = re.compile(
    rb'<!doctype html>\s*<html lang="en">\s*<meta charset="utf-8">\s*'
    rb'(<meta name="generator" content="posebox">|<meta name="viewport" [^>]*>'
    rb'<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; style)'
)
POSES = re.compile(rb'\[\s*(\]\s*$|\{\s*"file_name": .*?"box": .*?"joint_names": )', re.DOTALL)
RANKS = re.compile(rb"(\xef\xbb\xbf)?query,rank,gallery,distance\n")
_HEAD_BYTES = 8192


def begins_as(path: Path, start: re.Pattern[bytes]) -> bool:
    """Whether a file can be read, and begins so."""
    try:
        with path.open("rb", buffering=0) as file:
            return bool(start.match(file.read(_HEAD_BYTES)))
    except OSError:
        return False


def require_ours(path: Path, start: re.Pattern[bytes] | None = None) -> None:
    """Refuse to go on if a file is in the way, unless it is empty or begins as ours of its kind do."""
    if not path.exists():
        return
    if path.is_file() and (path.stat().st_size == 0 or (start and begins_as(path, start))):
        return
    raise PoseboxError(
        f"{path}: posebox did not write it as it now is, and will not replace it. "
        "Move it, or write to another place."
    )


def _move_in(staging: Path, folder: Path, ledger: Path | None) -> None:
    files = sorted(path for path in staging.rglob("*") if path.is_file())
    new = {path.relative_to(staging).as_posix(): digest_content(path) for path in files}
    old = read_record(ledger, "a list of files").get("files", []) if ledger and ledger.exists() else []
    unedited = {name for name, content in old if content and digest_content(folder / name) == content}
    for name, content in new.items():
        if name not in unedited and digest_content(folder / name) != content:
            require_ours(folder / name)
    if ledger:
        write_record(ledger, {"files": [*old, *new.items()]})  # if we are killed below, both are ours
    for name in new:
        with replacing(folder / name) as partial:
            shutil.move(staging / name, partial)
    for name in unedited - new.keys():
        if folder.resolve() in (folder / name).resolve().parents:
            (folder / name).unlink()
    if ledger:
        write_record(ledger, {"files": [*new.items()]})


@contextmanager
def filling(folder: Path, remember_as: str = "") -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` if the block succeeds.

    If one of them would replace a different file, none moves. With `remember_as`, a hidden list of what was
    written stays in `folder`. The next call with that name may then replace those files, and removes the ones
    that it does not write again, unless they have been edited.
    """
    staging = folder / ".posebox.partial"
    with locked(folder / ".posebox.lock"):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _move_in(staging, folder, folder / f".posebox-{remember_as}.json" if remember_as else None)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
