"""The one way in which the rows of a file of annotations are matched to images."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

from posebox.errors import PoseboxError, some_of
from posebox.formats.annotations import Id, plain_id
from posebox.formats.files import digest_content, name_parts

# Folders whose names say nothing of which images are in them.
_ANY_FOLDER = re.compile(
    r"(jpeg|all_?|my_?)?(image|img|photo|picture|pic|crop|frame|input|data|dataset)s?", re.I
)


class _Claim(NamedTuple):
    """A name's claim to be that of an image."""

    name: Id
    shared: int  # how many of the folders above the image the name repeats
    elsewhere: tuple[str, ...]  # the name's folders above those, which the image does not have


def coco_number(name: str) -> int | None:
    """The number that a name ends in, as in COCO_val2014_000000000139.jpg."""
    match = re.search(r"(\d{1,15})$", PurePath(name).stem)
    return int(match[1]) if match else None


def _aliases(name: str) -> list[object]:
    """The ways in which a file may name an image, from the surest to the least sure."""
    stem = PurePath(name).stem
    number = plain_id(stem)
    return [name, stem, name.casefold(), number if isinstance(number, int) else None, coco_number(name)]


def _split(name: Id) -> tuple[tuple[str, ...], list[object]]:
    """A name's folders, and what its last part would be as each of `_aliases`."""
    *folders, last = [part for part in name_parts(str(name)) if part != ".."] or [""]
    number = plain_id(last)
    return tuple(folders), [last, last, last.casefold().strip(), number, number]


def _is_same(first: Path, second: Path) -> bool:
    return digest_content(first) == digest_content(second) != ""


class _Index:
    """Images, by each of their aliases with each number of the folders above them."""

    def __init__(self, images: Sequence[Path], source: Path) -> None:
        self.source = source
        self.paths = [Path(os.path.abspath(image)) for image in images]
        self.parts = [name_parts(path) for path in self.paths]
        self.top = Path(os.path.commonpath({path.parent for path in self.paths} or {Path()}))
        self._tables: dict[tuple[int, int], dict[object, list[int]]] = {}

    def _table(self, alias: int, depth: int) -> dict[object, list[int]]:
        if (alias, depth) not in self._tables:
            table = self._tables[alias, depth] = defaultdict(list)
            for row, parts in enumerate(self.parts):
                table[parts[-1 - depth : -1], _aliases(parts[-1])[alias]].append(row)
        return self._tables[alias, depth]

    def nearest(self, name: Id) -> tuple[list[int], _Claim]:
        """The images of that name which share the most folders with it."""
        folders, aliases = _split(name)
        for alias, key in enumerate(aliases):
            if ((), key) not in self._table(alias, 0):
                continue
            for depth in range(len(folders), -1, -1):
                cut = len(folders) - depth
                if rows := self._table(alias, depth).get((folders[cut:], key)):
                    return rows, _Claim(name, depth, folders[:cut])
        return [], _Claim(name, 0, ())

    def could_have_moved(self, row: int, claim: _Claim) -> bool:
        """Whether a name with other folders is this image's old place, and not another image's."""
        image = self.paths[row]
        if claim.shared >= len(image.parents) - 1:
            return True
        given = PureWindowsPath(str(claim.name))
        theirs = claim.elsewhere[-1]
        ours = image.parents[claim.shared]
        sibling = ours.parent / theirs
        for there in (self.source.parent / given.as_posix(), sibling / image.relative_to(ours)):
            if os.path.isfile(there):  # noqa: PTH113, since Path's raises for a name that is too long
                return _is_same(there, image)
        if theirs.casefold() == ours.name.casefold():
            return True
        is_numbered_alike = re.sub(r"\d+", "0", theirs) == re.sub(r"\d+", "0", ours.name)  # cam2 and cam1
        if is_numbered_alike or os.path.isdir(sibling):  # noqa: PTH112
            return False
        is_absolute = bool(given.anchor) or "://" in str(claim.name)
        return is_absolute or claim.shared > 0 or bool(_ANY_FOLDER.fullmatch(theirs))

    def only(self, rows: list[int], name: Id) -> list[int]:
        """Of several images that a name fits, the one at just that path; or all, if they are copies."""
        if len(rows) < 2:
            return rows
        folders, _ = _split(name)
        for start in (self.top, Path(os.path.abspath(self.source)).parent):
            exact = [row for row in rows if self.parts[row][:-1] == (*name_parts(start), *folders)]
            if len(exact) == 1:
                return exact
        for row in rows[1:]:
            if self.paths[row] != self.paths[rows[0]] and not _is_same(self.paths[rows[0]], self.paths[row]):
                first, second = (self.paths[each].relative_to(self.top) for each in (rows[0], row))
                raise PoseboxError(
                    f"{self.source}: '{name}' could be {first} or {second}. "
                    "Name it with its folder and suffix, or give those images in separate runs"
                )
        return rows


def match_images(
    names: Iterable[Id], images: Sequence[Path], source: Path, any_folder: bool = False
) -> dict[Id, list[int]]:
    """For each of a file's names or numbers, the places in `images` of what it means; left out if nothing.

    A name with another folder than the image's means it only if the image seems to have moved from there.
    With `any_folder`, as for a benchmark whose names are all different, folders only settle ties.
    """
    index = _Index(images, source)
    claims: dict[int, list[_Claim]] = defaultdict(list)
    folders_agree = False
    for name in dict.fromkeys(names):
        rows, claim = index.nearest(name)
        if claim.elsewhere and not any_folder:
            rows = [row for row in rows if index.could_have_moved(row, claim)]
        for row in index.only(rows, name):
            claims[row].append(claim)
            folders_agree = folders_agree or claim.shared > 0
    matches: dict[Id, list[int]] = defaultdict(list)
    for row, rivals in claims.items():
        most = max(claim.shared for claim in rivals)
        best = [claim for claim in rivals if claim.shared == most]
        places = {claim.elsewhere for claim in best if claim.elsewhere}
        # If other names have their images' folders, then one that lacks them is of some other image.
        is_stray = folders_agree and most == 0 and not any_folder
        for claim in best:
            if not claim.elsewhere or (len(places) == 1 and not is_stray):
                matches[claim.name].append(row)
    return dict(matches)


def unmatched_note(names: Iterable[Id], matches: dict[Id, list[int]], source: Path) -> list[str]:
    """A sentence that counts and names the rows which match no image, if there are any."""
    lost = [name for name in names if name not in matches]
    return [f"{len(lost):,} row(s) of {source} match no image: {some_of(lost, 5)}."] if lost else []
