"""The pose settings that are not Caffe's. Defaults are the paper's, or else its release's."""

from dataclasses import dataclass

from posebox.settings import bounded

UNSTATED = (("?",),)  # no default would be safe: a pair that is left out makes every flipped label wrong


@dataclass(frozen=True)
class Limb:
    """A branch of the tree. It has a part at each of its steps, the last of which is the joint at its end."""

    start: str
    end: str
    steps: int = bounded(1, 1, 10)


@dataclass(frozen=True)
class Tree:
    """The skeleton of a user's own set."""

    limbs: tuple[Limb, ...] = ()
    pairs: tuple[tuple[str, ...], ...] = UNSTATED  # the joints that a flip swaps


@dataclass(frozen=True)
class Data:
    """Which labels are used."""

    extended: bool = False  # LSP: train on its extended set too
    person_centric: bool = False  # LSP: left is the person's own left
    train: str = ""  # a user's own set: COCO's keypoint JSON or a CSV
    test: str = ""
    images: str = ""  # the folder that their file names start from; by default their own


@dataclass(frozen=True)
class Augmentation:
    """Each training photo is seen as it is and flipped, each at `angles` rotations."""

    validation: float = bounded(0.1, 0.001, 0.5)  # the share of photos held out, before augmenting
    angles: int = bounded(40, 1)  # evenly spaced...
    degrees: float = bounded(180, 0, 180)  # ...this far each way...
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
class Crops:
    """What a dense net is trained on."""

    person_size: float = bounded(34, 4)  # in the net's pixels; a person is about 3.6 of these tall
    sigma: float = bounded(0.13, 0.01)  # the width of a part's peak, in person sizes
    shift: float = bounded(0.3, 0)  # the standard deviation of a random shift, in person sizes
    lighting: float = bounded(0.3, 0, 1)  # the strength of random changes of colour
    blur: float = bounded(0.25, 0, 1)  # the share of crops that are blurred
    clutter: float = bounded(0.4, 0, 1)  # the share that have a piece of another photo round their own
    occluders: float = bounded(2, 0, 100)  # the mean number of discs from other photos that cover a crop


@dataclass(frozen=True)
class Frame:
    """A model for pedestrians' boxes stretches each one to this size, in training and after it."""

    width: int = bounded(64, 8)
    height: int = bounded(128, 8)
    truncated: float = bounded(0.25, 0, 1)  # the share of training crops that lose their top or bottom
    coarse: float = bounded(0.25, 0, 1)  # the share that are shrunk to a low resolution first


@dataclass(frozen=True)
class Ssvm:
    """Eq. 8. The paper gives no C or floor; docs/pose.md says why these are not the release's."""

    c: float = bounded(2e-5, 1e-9)
    positive_weight: float = bounded(2, 1e-9)  # multiplies C for the positives
    idpr: float = bounded(1, 1e-3)  # the IDPR weights at the start, as a multiple of the unary ones
    stiffness: float = bounded(1, 1e-3)  # the same for the quadratic weights
    floor: float = bounded(0.4, 1e-9)  # none of those three kinds may fall below this share of its start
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
    from_box: bool = True  # where a set gives boxes, centre the levels on the scale that a box suggests
    widen: bool = False  # if those levels give no sure pose, look for a person of every size
    flip: bool = False  # average the unary terms with those of the mirror image
    refine: bool = False  # place joints between cells
    windowed: bool = False  # run the net on each window separately, as the authors did on LSP
