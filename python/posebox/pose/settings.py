"""The pose settings that are not Caffe's. Defaults are the paper's, or else its release's."""

from dataclasses import dataclass

from posebox.settings import bounded


@dataclass(frozen=True)
class Augmentation:
    """Each training photo is seen as it is and flipped, each at `angles` rotations."""

    validation: float = bounded(0.1, 0.001, 0.5)  # the share of photos held out, before augmenting
    angles: int = bounded(40, 1)  # evenly spaced round the circle...
    upright: float = bounded(0, 0, 1)  # ...unless this share is drawn near upright, and the rest at random
    upright_degrees: float = bounded(20, 0)  # the standard deviation of those near upright
    zoom: float = bounded(0, 0, 1)  # the standard deviation of the logarithm of a random scale
    min_radius: float = bounded(18, 1)  # the least s, in pixels; a person's size is 2s + 1


@dataclass(frozen=True)
class Types:
    """The k-means clustering of relative positions."""

    count: int = bounded(11, 1, 40)  # T
    restarts: int = bounded(80, 1)


@dataclass(frozen=True)
class Patches:
    """What the net is trained on."""

    context: float = bounded(1, 0.1)  # a patch's side, in person sizes
    background: float = bounded(0.066, 0, 0.9)  # the share of patches that show no part
    background_from_photos: float = bounded(0, 0, 1)  # of those; all, if no person-free images are given
    shift: float = bounded(0, 0)  # the largest random shift, in the net's pixels
    lighting: float = bounded(0, 0, 1)  # the strength of random changes of colour


@dataclass(frozen=True)
class Ssvm:
    """Eq. 8. The paper gives no C or floor; docs/pose.md says why these are not the release's."""

    c: float = bounded(2e-5, 1e-9)
    positive_weight: float = bounded(2, 1e-9)  # multiplies C for the positives
    floor: float = bounded(0.004, 1e-9)  # the least unary, IDPR and quadratic weight
    positives: int = bounded(2000, 1)  # views of the validation photos
    latent: bool = False  # take the best pose near the labels, as the release does, not the labels
    negative_images: int = bounded(1000, 1)
    negatives_from_photos: float = bounded(0, 0, 1)  # of those; all, if no person-free images are given
    rounds: int = bounded(20, 1)  # the images are mined in this many parts, with a fit after each


@dataclass(frozen=True)
class Search:
    """The pyramid that a new image is searched over."""

    first_scale: float = bounded(1, 0.01, 8)
    levels_per_octave: int = bounded(10, 1)
    levels: int = bounded(0, 0)  # 0: down until the short side is one patch
    windowed: bool = False  # run the net on each window separately, as the authors did on LSP
