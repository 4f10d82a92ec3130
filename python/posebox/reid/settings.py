"""The re-identification settings that are not Caffe's. The defaults are the paper's."""

from dataclasses import dataclass, field

from posebox.settings import bounded


@dataclass(frozen=True)
class Poses:
    """Where the joints come from: a file if one is named, else a CPM if one is, else the model."""

    model: str = "pedestrian"  # a shipped model, a trained experiment such as "lsp/small", or a folder
    # The shares of a crop's height that a model made for whole photos searches for its person at.
    fill: tuple[float, ...] = field(default=(1.0,), metadata={"limits": (0.1, 4)})
    cpm_net: str = ""  # a convolutional pose machine's deploy prototxt
    cpm_weights: str = ""  # and its caffemodel
    file: str = ""  # COCO's keypoint JSON, a CSV, poses.json, or a folder of OpenPose's JSON


@dataclass(frozen=True)
class Box:
    """Section 3.1. Widths are in pixels of a crop that has been resized to 368 high."""

    type: int = bounded(2, 1, 3)
    threshold: float = bounded(0.4, 0, 1)  # a part with less confidence is disturbed
    arm_width: float = bounded(20, 1)
    leg_width: float = bounded(30, 1)


@dataclass(frozen=True)
class Jitter:
    """How a net that is fed through Input layers sees each training crop. Half are also mirrored."""

    shift: float = bounded(0.05, 0, 0.5)  # of the image, at most, as a share of its width and height
    zoom: float = bounded(0.05, 0, 1)  # the standard deviation of the logarithm of its scale
    joints: float = bounded(0.008, 0, 1)  # that of each joint's place, as a share of the height
    lighting: float = bounded(0.05, 0, 1)  # the strength of random changes of colour
    erasing: float = bounded(0.4, 0, 1)  # the share of images, and of PoseBoxes, that lose a rectangle


@dataclass(frozen=True)
class Split:
    """Which crops train and which test, where a set leaves a choice."""

    boxes: str = field(default="detected", metadata={"choices": ("detected", "labeled")})  # CUHK03's
    protocol: str = field(default="classic", metadata={"choices": ("classic", "767/700")})  # CUHK03's
    held_out: float = bounded(0.3, 0.01, 0.99)  # the share of the people of a user's set that test
