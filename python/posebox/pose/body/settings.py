"""The settings of `body` that are not Caffe's."""

from typing import Annotated

from posebox.people.settings import Share, Weight
from posebox.settings import Settings, at_least, between


class SubjectMix(Settings, frozen=True):
    """How often a person of each set is seen, beside one of weight 1. A set of weight 0 is not needed."""

    stanford40: Weight = 1
    lsp: Weight = 3
    lspet: Weight = 0.7
    flic: Weight = 0.6
    empty: Weight = 0.2  # boxes with nobody in them
    own: Weight = 1  # the people in data.train, if it is given


class OwnLabels(Settings, frozen=True):
    """A user's own people, who may have any of the joints."""

    train: str = ""  # COCO's keypoint JSON or a CSV
    images: str = ""  # the folder that its file names start from; by default its own


class Variation(Settings, frozen=True):
    """How each view of a person differs from their photo. A share is of the views."""

    turned: Share = 0.6
    degrees: Annotated[float, between(0, 180)] = 20  # the standard deviation of those turns
    tumbled: Share = 0.04  # turned by any angle
    cut: Share = 0.3  # cut off, mostly from below
    loose: Share = 0.3  # with a box that is too large
    crowded: Share = 0.15  # with someone else pasted beside them
    coarse: Share = 0.2  # shrunk to a low resolution first
    occluders: Annotated[float, between(0, 100)] = 0.7  # the mean number of discs that cover a view
    lighting: Share = 0.25  # the strength of random changes of colour
    sigma: Annotated[float, at_least(0.1)] = 3.5  # the width of a joint's peak, in the net's pixels
