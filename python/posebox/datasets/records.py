"""What the readers give."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from posebox.errors import PoseboxError

JUNK, DISTRACTOR = -1, 0  # Market-1501's identities for a bad detection, and for nobody in the set
_FEW = 4
Box = tuple[float, ...]  # left, top, right, bottom


@dataclass(frozen=True)
class Focus:
    """Which person of an image is meant."""

    window: Box  # nothing outside it is looked at
    length: float  # in pixels, and about proportional to the person's size
    neck: Box | None = None  # where their neck must lie


@dataclass(frozen=True, eq=False)
class Person:
    """One labelled person: joints x 2, in 0-based pixels, and NaN where there is no label."""

    image: Path
    joints: np.ndarray
    box: Box | None = None  # as the set gives it, to tell the people of one image apart
    focus: Focus | None = None


@dataclass(frozen=True, eq=False)
class Subject:
    """The person in a box, with the joints of `body`. Left is their own."""

    image: Path
    box: Box
    joints: np.ndarray  # 19 x 2, in 0-based pixels, and NaN where the place is not known
    absent: np.ndarray  # 19 flags, for the joints that are known not to be in the picture


@dataclass(frozen=True, eq=False)
class Scene:
    """A photo, with its people's boxes as rows of left, top, right and bottom."""

    image: Path
    boxes: np.ndarray
    doubtful: np.ndarray  # boxes that may or may not hold a person
    is_complete: bool = True  # whether everyone in it has a box


@dataclass(frozen=True)
class Splits[Item]:
    """One of the sets that a net mixes. Choices are made on `validation`, and reported on `test`."""

    train: list[Item]
    validation: list[Item]
    test: list[Item]

    @classmethod
    def by_number(cls, items: list[Item], numbers: Iterable[int], period: int) -> Self:
        """Of every `period` numbers, the first tests and the middle one validates."""
        splits = cls([], [], [])
        held_out = {0: splits.test, period // 2: splits.validation}
        for item, number in zip(items, numbers, strict=True):
            held_out.get(number % period, splits.train).append(item)
        return splits

    def each[Other](self, change: Callable[[Item], Other]) -> "Splits[Other]":
        """The same split of what a function makes of each item."""
        return Splits(
            *([change(item) for item in split] for split in (self.train, self.validation, self.test))
        )

    def limited(self, count: int | None, seed: int) -> "Splits[Item]":
        """A seeded subset of each split."""
        splits = (self.train, self.validation, self.test)
        return Splits(*(sample(split, count or len(split), seed) for split in splits))


@dataclass(frozen=True)
class Mixture[Item]:
    """Several sets' training items. A set's weight is that of each item in it."""

    sets: dict[str, list[Item]]
    weights: dict[str, float]

    @cached_property
    def shares(self) -> np.ndarray:
        """How often each set is drawn."""
        totals = np.array([self.weights[name] * len(items) for name, items in self.sets.items()])
        return totals / totals.sum()

    def __len__(self) -> int:
        return sum(map(len, self.sets.values()))

    def draw(self, rng: np.random.Generator) -> Item:
        """One item."""
        items = list(self.sets.values())[rng.choice(len(self.sets), p=self.shares)]
        return items[rng.integers(len(items))]


@dataclass(frozen=True)
class Crop:
    """One pedestrian's box."""

    image: Path
    identity: int
    camera: int
    person: str = ""  # their name, in a set that names its people


def overlap(a: np.ndarray | Box, b: np.ndarray | Box) -> float:
    """The area that two boxes share, over the area that they cover."""
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    areas = sum(np.subtract(box[2:], box[:2]).prod() for box in (a, b))
    return float(shared / (areas - shared)) if shared else float(np.allclose(a, b))


def sample(items: list, count: int, seed: int) -> list:
    """At most `count` items, drawn at random and left in order."""
    return [items[i] for i in np.sort(np.random.default_rng(seed).permutation(len(items))[:count])]


@dataclass(frozen=True)
class PoseSet:
    """A pose benchmark. `caveat` says why, if so, a score on it is not the benchmark's."""

    train: list[Person]
    test: list[Person]
    caveat: str = ""

    def limited(self, count: int, seed: int) -> "PoseSet":
        """A seeded subset of each split."""
        if count >= max(len(self.train), len(self.test)):
            return self
        return PoseSet(sample(self.train, count, seed), sample(self.test, count, seed), f"LIMIT={count}")


@dataclass(frozen=True)
class ReidSet:
    """A re-identification benchmark. `caveat` says why, if so, a score on it is not the benchmark's."""

    train: list[Crop]
    query: list[Crop]
    gallery: list[Crop]
    caveat: str = ""
    query_boxes: list[Crop] = field(default_factory=list)  # more views of the queries, for multi-query
    variant: str = ""  # which of the set's boxes and protocols this is, where it has several
    people: str = ""  # which of its people train, where there is a choice
    single_shot: bool = False  # whether a gallery has only one crop of each person at a time
    unseen_camera: int = 0  # one whose crops were taken out of `train`

    def for_validation(self, share: float) -> "ReidSet":
        """Some training people in place of the test split. Their first crop from each camera is a query.

        They are the same people whatever a run's seed, so that runs can be compared.
        """
        people = sorted({crop.identity for crop in self.train})
        held_out = set(sample(people, round(share * len(people)), 0))
        gallery = [crop for crop in self.train if crop.identity in held_out]
        firsts = {(crop.identity, crop.camera): crop for crop in reversed(gallery)}
        cameras = Counter(identity for identity, _ in firsts)
        query = [firsts[key] for key in sorted(firsts) if cameras[key[0]] > 1]
        if not query or len(people) - len(held_out) < 2:
            raise PoseboxError(
                f"split.validation = {share} holds out {len(held_out)} of {len(people)} training people. "
                "It must leave two to train, and hold out someone whom two cameras saw"
            )
        train = [crop for crop in self.train if crop.identity not in held_out]
        return ReidSet(train, query, gallery, f"{len(held_out)} training people are held out and scored")

    def without_camera(self, camera: int) -> "ReidSet":
        """The same, with none of a camera's crops in training."""
        cameras = sorted({crop.camera for crop in self.query})
        if camera not in cameras:
            raise PoseboxError(f"split.unseen_camera is {camera}, and the queries' cameras are {cameras}")
        train = [crop for crop in self.train if crop.camera != camera]
        caveat = "; ".join(filter(None, [self.caveat, f"camera {camera} does not train"]))
        return replace(self, train=train, caveat=caveat, unseen_camera=camera)

    def limited(self, count: int, seed: int) -> "ReidSet":
        """A seeded subset of each split, drawn person by person so that queries keep their matches."""
        if count >= max(len(self.train), len(self.query), len(self.gallery)):
            return self
        gallery = sample_by_identity(self.gallery, count, seed)
        seen = {(crop.identity, crop.camera) for crop in gallery}
        query = [q for q in self.query if any(i == q.identity and c != q.camera for i, c in seen)]
        if not query:
            raise PoseboxError(f"LIMIT={count} leaves no query with a match in the gallery; raise it")
        query = sample(query, count, seed)
        return replace(
            self,
            train=sample_by_identity(self.train, count, seed),
            query=query,
            gallery=gallery,
            caveat=f"LIMIT={count}",
            query_boxes=views_of(query, self.query_boxes),
        )


def views_of(query: list[Crop], boxes: list[Crop]) -> list[Crop]:
    """The boxes that show a query's person from that query's camera."""
    wanted = {(crop.identity, crop.camera) for crop in query}
    return [box for box in boxes if (box.identity, box.camera) in wanted]


def sample_by_identity(crops: list[Crop], count: int, seed: int) -> list[Crop]:
    """A few crops of one person after another, and only then more of each."""
    people: dict[int, list[Crop]] = {}
    for index in np.random.default_rng(seed).permutation(len(crops)):
        people.setdefault(crops[index].identity, []).append(crops[index])
    turns = [(place // _FEW, crop) for own in people.values() for place, crop in enumerate(own)]
    chosen = sorted(turns, key=lambda turn: (turn[1].identity in (JUNK, DISTRACTOR), turn[0]))[:count]
    return sorted((crop for _, crop in chosen), key=lambda crop: crop.image.name)
