"""The pose settings that are not Caffe's. Defaults are the paper's, or else its release's."""

from typing import Annotated, Literal

from msgspec import Meta

from posebox.settings import Settings, at_least, between

UNSTATED = (("?",),)  # no default would be safe: a pair that is left out makes every flipped label wrong


class Limb(Settings, frozen=True):
    """A branch of the tree. It has a part at each of its steps, the last of which is the joint at its end."""

    start: str
    end: str
    steps: Annotated[int, between(1, 10)] = 1


class Tree(Settings, frozen=True):
    """The skeleton of a user's own set."""

    limbs: tuple[Limb, ...] = ()
    pairs: tuple[tuple[str, ...], ...] = UNSTATED  # the joints that a flip swaps


class Data(Settings, frozen=True):
    """Which labels are used."""

    extended: bool = False  # LSP: train on its extended set too
    person_centric: bool = False  # LSP: left is the person's own left
    train: str = ""  # a user's own set: COCO's keypoint JSON or a CSV
    test: str = ""
    images: str = ""  # the folder that their file names start from; by default their own


class Augmentation(Settings, frozen=True):
    """Each training photo is seen as it is and flipped, each at `angles` rotations."""

    validation: Annotated[float, between(0.001, 0.5)] = 0.1  # the share of photos held out, before augmenting
    angles: Annotated[int, Meta(ge=1)] = 40  # evenly spaced...
    degrees: Annotated[float, between(0, 180)] = 180  # ...this far each way...
    # ...unless this share is drawn near upright, and the rest at random.
    upright: Annotated[float, between(0, 1)] = 0
    upright_degrees: Annotated[float, at_least(0)] = 20  # the standard deviation of those near upright
    zoom: Annotated[float, between(0, 1)] = 0  # the standard deviation of the logarithm of a random scale
    min_radius: Annotated[float, at_least(1)] = 18  # the least s, in pixels; a person's size is 2s + 1


class Types(Settings, frozen=True):
    """The k-means clustering of relative positions."""

    count: Annotated[int, between(1, 40)] = 11  # T
    restarts: Annotated[int, Meta(ge=1)] = 80


class Patches(Settings, frozen=True):
    """What the net is trained on."""

    context: Annotated[float, at_least(0.1)] = 1  # a patch's side, in person sizes
    background: Annotated[float, between(0, 0.9)] = 0.066  # the share of patches that show no part
    # Of those; all, if no person-free images are given.
    background_from_photos: Annotated[float, between(0, 1)] = 0
    shift: Annotated[float, at_least(0)] = 0  # the largest random shift, in the net's pixels
    lighting: Annotated[float, between(0, 1)] = 0  # the strength of random changes of colour


class Crops(Settings, frozen=True):
    """What a dense net is trained on."""

    # In the net's pixels; a person is about 3.6 of these tall.
    person_size: Annotated[float, at_least(4)] = 34
    sigma: Annotated[float, at_least(0.01)] = 0.13  # the width of a part's peak, in person sizes
    shift: Annotated[float, at_least(0)] = 0.3  # the standard deviation of a random shift, in person sizes
    lighting: Annotated[float, between(0, 1)] = 0.3  # the strength of random changes of colour
    blur: Annotated[float, between(0, 1)] = 0.25  # the share of crops that are blurred
    # The share that have a piece of another photo round their own.
    clutter: Annotated[float, between(0, 1)] = 0.4
    # The mean number of discs from other photos that cover a crop.
    occluders: Annotated[float, between(0, 100)] = 2


class Frame(Settings, frozen=True):
    """A model for pedestrians' boxes stretches each one to this size, in training and after it."""

    width: Annotated[int, Meta(ge=8)] = 64
    height: Annotated[int, Meta(ge=8)] = 128
    # The share of training crops that lose their top or bottom.
    truncated: Annotated[float, between(0, 1)] = 0.25
    coarse: Annotated[float, between(0, 1)] = 0.25  # the share that are shrunk to a low resolution first


class Ssvm(Settings, frozen=True):
    """Learning the graph's weights. The paper gives no C or floor; docs/pose.md says how they are chosen."""

    # "classify" is Eq. 8. "rank" puts the true pose above the best wrong one in the same photo.
    objective: Literal["classify", "rank"] = "classify"
    c: Annotated[float, at_least(1e-9)] = 2e-5
    # The IDPR weights at the start, as a multiple of the unary ones.
    idpr: Annotated[float, at_least(1e-3)] = 1
    stiffness: Annotated[float, at_least(1e-3)] = 1  # the same for the quadratic weights
    # None of those three kinds may fall below this share of its start.
    floor: Annotated[float, at_least(1e-9)] = 0.4
    positives: Annotated[int, Meta(ge=1)] = 2000  # views of the held-out photos that are fitted on
    rounds: Annotated[int, Meta(ge=1)] = 20  # wrong poses are found in this many parts, with a fit after each
    # The share of the held-out photos that the fit never sees, and on which it must beat the start.
    check_share: Annotated[float, between(0.05, 0.95)] = 0.3
    check_views: Annotated[int, Meta(ge=1)] = 400  # views of those

    # The rest are for "classify" alone. C is chosen from these multiples of `c`.
    c_factors: Annotated[tuple[Annotated[float, at_least(1e-9)], ...], Meta(min_length=1)] = (0.1, 1, 10, 100)
    positive_weight: Annotated[float, at_least(1e-9)] = 2  # multiplies C for the positives
    latent: bool = False  # take the best pose near the labels, as the release does, not the labels
    negative_images: Annotated[int, Meta(ge=1)] = 1000
    # The share of those that are people with their true pose barred; all, without person-free images.
    negatives_from_photos: Annotated[float, between(0, 1)] = 0


class Search(Settings, frozen=True):
    """The pyramid that a new image is searched over."""

    first_scale: Annotated[float, between(0.01, 8)] = 1
    levels_per_octave: Annotated[int, Meta(ge=1)] = 10
    levels: Annotated[int, Meta(ge=0)] = 0  # 0: down until the short side is one patch
    from_box: bool = True  # where a set gives boxes, centre the levels on the scale that a box suggests
    widen: bool = False  # if those levels give no sure pose, look for a person of every size
    flip: bool = False  # average the unary terms with those of the mirror image
    refine: bool = False  # place joints between cells
    windowed: bool = False  # run the net on each window separately, as the authors did on LSP
