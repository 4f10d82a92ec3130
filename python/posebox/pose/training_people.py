"""The labelled people that a pose model learns from, and the views and photos that are made of them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from posebox.datasets.records import Person
from posebox.formats.images import Size, read_image
from posebox.pose.photos import Photo, read_people
from posebox.pose.settings import Augmentation
from posebox.pose.skeleton import Skeleton
from posebox.pose.views import Views, hold_out, make_views, person_sizes

SPLITS = ("train", "val")


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A generator of its own for each purpose, so that one step's draws never move another's."""
    return np.random.default_rng([seed, *purpose.encode()])


@dataclass(frozen=True)
class TrainingPeople:
    """A set's training split, of which some photos are held out for validation."""

    people: list[Person]
    skeleton: Skeleton
    augmentation: Augmentation
    seed: int
    frame: Size | None = None  # the size that every image is stretched to, if they are tight boxes
    size_in_frame: float = 0  # and then the size of every person, whatever the length of their limbs

    @cached_property
    def joints(self) -> np.ndarray:
        """Their labels."""
        return np.array([person.joints for person in self.people])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each one's 2s + 1, in their photo's pixels."""
        if not self.frame:
            return person_sizes(self.skeleton, self.joints, self.augmentation.min_radius)
        scale = self.frame[1] / len(read_image(self.people[0].image))
        return np.full(len(self.people), self.size_in_frame / scale)

    @cached_property
    def views(self) -> dict[str, Views]:
        """The augmented training and validation views. No photo is in both."""
        rng = generator(self.seed, "views")
        numbers: dict[Path, int] = {}
        photos = [numbers.setdefault(person.image, len(numbers)) for person in self.people]
        views = {}
        for split, chosen in zip(
            SPLITS, hold_out(len(numbers), self.augmentation.validation, rng), strict=True
        ):
            indices = np.flatnonzero(np.isin(photos, chosen))
            views[split] = make_views(self.skeleton, self.joints, indices, self.augmentation, rng)
        return views

    def of_split(self, split: str) -> list[Person]:
        """The people who train, or those who are held out."""
        return [self.people[index] for index in np.unique(self.views[split].photo)]

    def offsets(self, split: str) -> np.ndarray:
        """Each view's relative positions, in person sizes."""
        return self.views[split].offsets(self.skeleton, self.sizes)

    def read_photos(self, person_size: float) -> list[Photo]:
        """Each person's photo, at the scale that gives them this size."""
        if self.frame:
            return [Photo.stretched(read_image(person.image), self.frame) for person in self.people]
        return read_people(self.people, self.sizes, person_size)

    def usual_lengths(self, person_size: float) -> tuple[float, float]:
        """At that scale, the height of a person who stands, and the usual length of a Focus."""
        scales = person_size / self.sizes
        heights = np.nanmax(self.joints[..., 1], 1) - np.nanmin(self.joints[..., 1], 1)
        focus = np.array([person.focus.length if person.focus else 0 for person in self.people])
        # Most people in photos bend a little, so the upper quartile is the height of one who stands.
        return float(np.percentile(heights * scales, 75)), float(np.median(focus * scales))
