"""The files that a gallery holds, and how that list changes when files are added, moved or replaced."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from posebox.errors import PoseboxError, reading
from posebox.formats.files import digest_bytes, digest_content
from posebox.formats.folders import has_video_suffix
from posebox.formats.images import decode_image, require_size

GONE = "gone"
CHANGED = "changed"


class Entry(NamedTuple):
    """One crop, photo or video."""

    name: str  # as it is shown; never an absolute path
    path: str  # absolute here; in the file, from the file's own folder, so that the two can move together
    content: str  # a fingerprint of its bytes, and then one of whatever else decided its rows

    @property
    def image_digest(self) -> str:
        """The fingerprint of its bytes alone."""
        return self.content.partition(" ")[0]

    @property
    def is_video(self) -> bool:
        return has_video_suffix(Path(self.path))

    def status(self) -> str:
        """GONE or CHANGED if its image is no longer the one that was embedded, and else empty."""
        if not self.path:
            return ""
        found = digest_content(Path(self.path))
        if found:
            return "" if found == self.image_digest else CHANGED
        try:
            Path(self.path).stat()
        except (FileNotFoundError, NotADirectoryError):
            return GONE
        except OSError:
            pass  # we may not read it, which does not say that it has gone
        return ""

    def read(self) -> np.ndarray:
        """Its pixels, which are those of its fingerprint."""
        with reading(self.path, "an image"):
            data = Path(self.path).read_bytes()
        if digest_bytes(data) != self.image_digest:
            raise PoseboxError(f"{self.path}: it has changed since it was first read")
        return require_size(decode_image(data, self.path), self.path)


def _free_name(name: str, path: str, taken: set[str]) -> str:
    """A name that no other row has, with as few of the folders above it as that needs. It is then taken."""
    parts = PureWindowsPath(path).parts[1:]
    longer = ("/".join(parts[-depth:]) for depth in range(name.count("/") + 2, len(parts) + 1))
    free = name if name not in taken else next((each for each in longer if each not in taken), name)
    copies = 1
    while free in taken:
        copies += 1
        free = f"{name} ({copies})"
    taken.add(free)
    return free


def relative_names(names: Sequence[str]) -> list[str]:
    """Release 0.1 named a crop by its absolute path if its name was taken, and other tools always may."""
    taken = set(names)
    return [
        _free_name(PureWindowsPath(name).name, name, taken) if name[:1] == "/" or name[1:3] == ":\\" else name
        for name in names
    ]


def _identity(path: str) -> object:
    """What all the links to one file share."""
    try:
        status = Path(path).stat()
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else path


def make_entries(images: Mapping[str, Path]) -> dict[Path, Entry]:
    """An entry for each file. One that several links lead to is named by its own path, if that is given."""
    links = defaultdict(list)
    for name, path in images.items():
        links[_identity(str(path))].append(name)
    entries = {}
    for names in links.values():
        name = min(names, key=lambda each: os.path.realpath(images[each]) != os.path.abspath(images[each]))
        entries[images[name]] = Entry(name, os.path.realpath(images[name]), digest_content(images[name]))
    return entries


@dataclass
class Plan:
    """What becomes of a gallery's rows."""

    kept: dict[int, Entry] = field(default_factory=dict)  # by their old rows
    new: list[Entry] = field(default_factory=list)  # the crops to embed
    replaces: dict[Entry, int] = field(default_factory=dict)  # the old row that goes once a crop is embedded
    moved: int = 0


def _find_rows(old: Sequence[Entry], given: Sequence[Entry]) -> tuple[list[list[int]], set[int]]:
    """Each given crop's old rows, by its content; and further rows whose image has moved to one of them.

    A copy of a crop that is still in its place is another crop.
    """
    contents = {entry.image_digest for entry in given}
    unclaimed = defaultdict(list)
    for row, entry in enumerate(old):
        if entry.image_digest in contents:
            unclaimed[_identity(entry.path), entry.image_digest].append(row)
    found = [unclaimed.pop((_identity(entry.path), entry.image_digest), []) for entry in given]
    vacated = defaultdict(list)
    for row in sorted(row for rows in unclaimed.values() for row in rows):
        if old[row].status():
            vacated[old[row].image_digest].append(row)
    for entry, rows in zip(given, found, strict=True):
        if not rows and vacated[entry.image_digest]:
            rows.append(vacated[entry.image_digest].pop(0))
    return found, {row for rows in vacated.values() for row in rows}


def plan_rows(old: Sequence[Entry], given: Sequence[Entry], keep_others: bool) -> Plan:
    """One row for each given crop. A moved or linked crop keeps its features; a changed one gets new ones.

    With `keep_others`, the rows of other crops stay, and so does the name of a crop that has not moved.
    """
    found, doubles = _find_rows(old, given)
    claimed = doubles.union(*found)
    overwritten = {entry.path for entry, rows in zip(given, found, strict=True) if rows}
    others = {
        row: entry
        for row, entry in enumerate(old)
        if keep_others and row not in claimed and entry.path not in overwritten
    }
    by_path = {entry.path: row for row, entry in others.items()}
    plan = Plan(kept=dict(others))
    # Each crop's row: the one with its content, or else the one at its path.
    rows = [each[0] if each else by_path.get(entry.path) for entry, each in zip(given, found, strict=True)]
    stayed = {
        row
        for entry, row in zip(given, rows, strict=True)
        if keep_others and row is not None and _identity(old[row].path) == _identity(entry.path)
    }
    taken = {old[row].name for row in (*others, *stayed)}
    for entry, row in zip(given, rows, strict=True):
        if row is not None and row in stayed:
            named = old[row]._replace(content=entry.content)
        else:
            named = entry._replace(name=_free_name(entry.name, entry.path, taken))
        if row is not None and old[row].content == entry.content:
            plan.kept[row] = named
            plan.moved += named.path != old[row].path
            continue
        plan.new.append(named)
        if row is not None and keep_others:
            plan.kept[row] = old[row]
            plan.replaces[named] = row
    return plan
