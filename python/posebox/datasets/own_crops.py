"""A user's own pedestrians: folders of people or cameras, Market-1501's names, or a CSV."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from posebox.datasets.records import JUNK, Crop, ReidSet
from posebox.datasets.source import Source
from posebox.errors import PoseboxError, some_of
from posebox.formats.files import digest
from posebox.formats.folders import gather_images
from posebox.formats.table import label_column, number_labels, plain_label, read_rows
from posebox.progress import log

SOURCE = Source(title="Your own crops", variable="CROPS", page="", layout="", marker="", names=())
FEWEST = 2  # people in each split
_MARKET_NAME = re.compile(r"(?P<person>-1|\d+)_c(?P<camera>\d+)")
_CAMERA = re.compile(
    r"(cam|camera|cctv|view|channel)([\W_]*\d+|[\W_]+.+|[a-h])|(c|ch)[\W_]*\d+|.+[\W_]cam(era)?", re.I
)
_PERSON = re.compile(r"(person|people|pedestrian|subject|identity|id|pid|p)[\W_]*\d+", re.I)
_SPLIT = re.compile(r"(bounding_box_)?(train|test)|train_all|val|query|gallery|gt_bbox", re.I)
_USE_A_CSV = "Give a CSV with the columns path, person and camera, or make a folder for each person."


class _Label(NamedTuple):
    image: Path
    person: str
    camera: str


def _all_like(pattern: re.Pattern[str], names: Iterable[str]) -> bool:
    matches = [pattern.fullmatch(name) for name in names]
    return bool(matches) and all(matches)


def _names_tell_people(places: Sequence[tuple[str, ...]]) -> bool:
    """Whether the files have Market-1501's names, and lie loose or in folders of cameras or splits."""
    by_folder = defaultdict(list)
    for parts in places:
        match = _MARKET_NAME.match(parts[-1])
        if not match:
            return False
        by_folder[parts[0] if len(parts) > 1 else ""].append(match)
    if "" in by_folder or _all_like(_CAMERA, by_folder) or _all_like(_SPLIT, by_folder):
        return True
    cameras = [len({match["camera"] for match in matches}) for matches in by_folder.values()]
    people = [len({match["person"] for match in matches}) for matches in by_folder.values()]
    return max(cameras) == 1 and min(people) > 1


def _cameras_come_first(root: Path, places: Sequence[tuple[str, ...]]) -> bool:
    """Whether the top folders are cameras that hold people, and not people that hold cameras."""
    tops = sorted({parts[0] for parts in places})
    pairs = {parts[:2] for parts in places if len(parts) > 2}
    seconds = sorted({second for _, second in pairs})
    if _all_like(_SPLIT, tops):
        raise PoseboxError(f"{root}: its folders ({some_of(tops)}) are splits, not people. Name one of them")
    if _all_like(_PERSON, tops) or _all_like(_CAMERA, seconds):
        return False
    if _all_like(_CAMERA, tops) or _all_like(_PERSON, seconds):
        if all(len(parts) > 2 for parts in places):
            return True
        raise PoseboxError(
            f"{root}: its top folders ({some_of(tops)}) look like cameras, and not every image in them "
            f"lies in a person's folder. {_USE_A_CSV}"
        )
    # The names say nothing. A set has more people than cameras, and a camera's name is under many people.
    if len(tops) < len(seconds) < len(pairs):
        raise PoseboxError(
            f"{root}: its {len(tops)} top folders ({some_of(tops)}) look like cameras, since the same "
            f"{len(seconds)} folders ({some_of(seconds)}) recur within them. If they are, name them like "
            "cam1 or cam_door. If they are people, name the folders within them so"
        )
    return False


def _from_folders(root: Path) -> list[_Label]:
    """An image whose camera neither its name nor its folder tells counts as a camera of its own."""
    gathered = gather_images([root])
    for note in gathered.notes:
        log.info("%s", note)
    images = list(gathered.images.values())
    places = [image.relative_to(root).parts for image in images]
    by_name = _names_tell_people(places)
    loose = [image for image in images if image.parent == root]
    if loose and not by_name:
        raise PoseboxError(
            f"{loose[0]}: each image must lie in its person's folder, or be named like 0002_c1"
        )
    cameras_first = not by_name and _cameras_come_first(root, places)
    labels = []
    for image, (*folders, name) in zip(images, places, strict=True):
        match = _MARKET_NAME.match(name)
        if match and by_name:
            labels.append(_Label(image, match["person"], match["camera"]))
        elif cameras_first:
            labels.append(_Label(image, folders[1], folders[0]))
        elif match:
            labels.append(_Label(image, folders[0], match["camera"]))
        else:
            labels.append(_Label(image, folders[0], folders[1] if len(folders) > 1 else str(image)))
    return labels


def _from_table(path: Path) -> list[_Label]:
    rows = read_rows(path, ("path", "person", "camera"))
    labels: dict[Path, _Label] = {}
    for row, person, camera in zip(
        rows, label_column(rows, "person"), label_column(rows, "camera"), strict=True
    ):
        image = path.parent / PureWindowsPath(row.text("path")).as_posix()  # either slash
        if not os.path.isfile(image):  # noqa: PTH113, since Path's raises for a name that is too long
            raise PoseboxError(f"{row.place}: it names {image}, which is not there")
        earlier = labels.setdefault(image, _Label(image, person, camera))
        if [*map(plain_label, earlier[1:])] != [plain_label(person), plain_label(camera)]:
            raise PoseboxError(f"{row.place}: {row.text('path')} already has other labels")
    return list(labels.values())


def _without_distractors(labels: list[_Label], path: Path) -> list[_Label]:
    """Market-1501 puts the crops of nobody under 0000, but other sets count their people from there."""
    counts = Counter(plain_label(label.person) for label in labels)
    zeros = counts.pop("0", 0)
    if not zeros:
        return labels
    counts.pop(str(JUNK), None)
    if zeros > 10 * max(counts.values(), default=zeros):
        log.warning("%s: the %d crops of identity 0000 are left out as distractors.", path, zeros)
        return [label for label in labels if plain_label(label.person) != "0"]
    log.warning(
        "%s: identity 0000 is taken for one person. In Market-1501 it marks distractors, which show nobody; "
        "if these are distractors, label them -1 to leave them out.",
        path,
    )
    return labels


def _draw(person: str) -> float:
    """A number from 0 to 1 that depends on nothing but a person's name."""
    hexadecimal = digest(plain_label(unicodedata.normalize("NFC", person)))
    return int(hexadecimal, 16) / 16 ** len(hexadecimal)


def read(path: Path, held_out: float) -> ReidSet:
    """About `held_out` of the people whom two cameras saw test. Their first crop from each camera is a query.

    A person's name alone decides their split, so adding people moves nobody. Only a set so small that a split
    would have under two people is evened out.
    """
    labels = _without_distractors(sorted(_from_folders(path) if path.is_dir() else _from_table(path)), path)
    identities = number_labels(label.person for label in labels)
    cameras = number_labels(label.camera for label in labels)
    crops = []
    names: dict[int, str] = {}
    seen: dict[int, dict[int, Crop]] = defaultdict(dict)  # each person's first crop from each camera
    for label, identity, camera in zip(labels, identities, cameras, strict=True):
        if identity != JUNK:
            crops.append(Crop(label.image, identity, camera, names.setdefault(identity, label.person)))
            seen[identity].setdefault(camera, crops[-1])

    draws = {identity: _draw(names[identity]) for identity in seen if len(seen[identity]) > 1}
    if len(draws) < FEWEST or len(seen) < 2 * FEWEST:
        raise PoseboxError(
            f"{path}: it needs at least four people, two of them seen by two cameras; "
            f"it has {len(seen)}, and {len(draws)} of those"
        )
    drawn = sum(draw < held_out for draw in draws.values())
    count = min(max(drawn, FEWEST), len(seen) - FEWEST)
    test = set(sorted(draws, key=draws.__getitem__)[:count])
    return ReidSet(
        train=[crop for crop in crops if crop.identity not in test],
        query=[crop for identity in sorted(test) for crop in seen[identity].values()],
        gallery=[crop for crop in crops if crop.identity in test],
    )
