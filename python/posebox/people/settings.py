"""The detector's settings that are not Caffe's."""

from typing import Annotated

from posebox.settings import Settings, at_least, between

Weight = Annotated[float, at_least(0)]
Share = Annotated[float, between(0, 1)]


class SceneMix(Settings, frozen=True):
    """How often a photo of each set is seen, beside one of weight 1. A set of weight 0 is not needed."""

    stanford40: Weight = 1
    inria: Weight = 5
    lspet: Weight = 0.15
    empty: Weight = 1.5  # person-free images


class Mosaics(Settings, frozen=True):
    """What the detector is trained on."""

    # The shares of the samples that are made of 1, 4 and 9 photos.
    grids: tuple[Weight, Weight, Weight] = (0.4, 0.45, 0.15)
    least_zoom: Annotated[float, between(0.1, 10)] = 0.7  # at 1, a photo just covers its tile
    most_zoom: Annotated[float, between(0.1, 10)] = 1.9
    lighting: Share = 0.25  # the strength of random changes of colour
    blur: Share = 0.15  # the share of tiles that are blurred


class Detection(Settings, frozen=True):
    """How a photo is searched."""

    side: Annotated[int, between(32, 4096)] = 288  # the whole is seen at about the area of a square this wide
    # A large photo is also seen at this scale, for its small people.
    least_scale: Annotated[float, between(0, 4)] = 0.625
    overlap: Share = 0.5  # of two boxes that overlap by more than this, the weaker is dropped
    threshold: Share = 0.6  # the least score of a person
