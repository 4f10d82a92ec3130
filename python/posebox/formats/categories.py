"""Which of a file's categories are people."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from posebox.errors import PoseboxError, some_of
from posebox.formats.annotations import Annotation, Annotations, Id, plain_id

_PERSON = re.compile(
    r"((standing|sitting|static|walking|moving) ?)?"
    r"(person|people|pedestrian|ped|human|man|men|woman|women|child|children|boy|girl|adult|kid|rider|walker)s?"
    r"( ?(standing|sitting|walking|other|body|on vehicle))?"
)


def is_person(name: str) -> bool:
    """Whether a category's name means one whole person."""
    return bool(_PERSON.fullmatch(" ".join(re.findall(r"[^\W_]+", name.casefold()))))


def _listed(found: Annotations, used: Counter[Id]) -> str:
    """Each category that has rows, and how many."""
    names = (f"{each} '{found.categories[each]}'" if each in found.categories else str(each) for each in used)
    return some_of((f"{name} ({count:,})" for name, count in zip(names, used.values(), strict=True)), 80)


def _people(found: Annotations, used: Counter[Id], wanted: Sequence[str]) -> set[Id]:
    """The categories that are people; none if that cannot be told."""
    names = {each: found.categories.get(each, str(each)) for each in used}
    if wanted:
        texts = {text.casefold() for text in wanted}
        ids = {plain_id(text) for text in wanted}
        return {each for each, name in names.items() if each in ids or name.casefold() in texts}
    if 0 in used and found.categories and 0 not in found.categories:
        return set()  # its boxes count from 0 and its names do not, so the names may be shifted
    if any(isinstance(plain_id(name), str) for name in [*names.values(), *found.categories.values()]):
        return {each for each, name in names.items() if is_person(name)}
    # There are only numbers. COCO's person is 1, but it is 0 to a tool that counts from there, as YOLO does.
    first = 0 if 0 in used or any(row.is_relative for row in found.rows) else 1
    with_joints = {row.category for row in found.rows if row.keypoints and row.category is not None}
    return with_joints if len(with_joints) == 1 else used.keys() & {first}


def choose_people(
    found: Annotations, path: Path, wanted: Sequence[str] = ()
) -> tuple[list[Annotation], list[str]]:
    """The rows that are people's, or of the `wanted` names or ids; and a note of the rows left out."""
    used = Counter(row.category for row in found.rows if row.category is not None)
    if not used:
        return found.rows, []
    people = _people(found, used, wanted)
    if not people:
        sought = wanted or [*filter(is_person, found.categories.values())]
        cause = f"it has no box of {some_of(sought)}" if sought else "which boxes are people cannot be told"
        raise PoseboxError(
            f"{path}: {cause}. Its categories, with their counts, are {_listed(found, used)}. "
            "Name the people's with --category"
        )
    rows = [row for row in found.rows if row.category is None or row.category in people]
    others = Counter({each: count for each, count in used.items() if each not in people})
    if not others:
        return rows, []
    taken = some_of(found.categories.get(each, each) for each in used if each in people)
    names = some_of(found.categories.get(each, each) for each in others)
    note = f"Took category {taken} for people, and left out {others.total():,} box(es) of {names}"
    return rows, [f"{note} (see --category)."]
