"""The re-identification settings that are not Caffe's. The defaults are the paper's."""

from typing import Annotated, Literal

from msgspec import Meta

from posebox.settings import Settings, at_least, between


class Poses(Settings, frozen=True):
    """Where the joints come from: the first that is set of `constant`, a file, a CPM and the model."""

    model: str = "pedestrian"  # a shipped model, a trained experiment such as "lsp/small", or a folder
    # The shares of a crop's height that a model made for whole photos searches for its person at.
    fill: Annotated[tuple[Annotated[float, between(0.1, 4)], ...], Meta(min_length=1)] = (1.0,)
    cpm_net: str = ""  # a convolutional pose machine's deploy prototxt
    cpm_weights: str = ""  # and its caffemodel
    file: str = ""  # COCO's keypoint JSON, a CSV, poses.json, or a folder of OpenPose's JSON
    constant: bool = False  # give every crop the same upright pose, and run no pose model


class PoseBox(Settings, frozen=True):
    """Section 3.1. Widths are in pixels of a crop that has been resized to 368 high."""

    type: Annotated[int, between(0, 3)] = 2  # 0 is no PoseBox, but the whole crop again
    threshold: Annotated[float, between(0, 1)] = 0.4  # a part with less confidence is disturbed
    arm_width: Annotated[float, at_least(1)] = 20
    leg_width: Annotated[float, at_least(1)] = 30


class Jitter(Settings, frozen=True):
    """How each fresh training sample is changed, for a net that has no LMDB. Half are also mirrored."""

    # Of the image, at most, as a share of its width and height.
    shift: Annotated[float, between(0, 0.5)] = 0.05
    zoom: Annotated[float, between(0, 1)] = 0.05  # the standard deviation of the logarithm of its scale
    joints: Annotated[float, between(0, 1)] = 0.008  # that of each joint's place, as a share of the height
    lighting: Annotated[float, between(0, 1)] = 0.05  # the strength of random changes of colour
    backgrounds: Annotated[float, between(0, 1)] = 0  # the share of people who are pasted over another crop
    spliced: Annotated[float, between(0, 1)] = 0  # the share who get another's legs, for a teacher
    # The share of images, and of PoseBoxes, that lose a rectangle.
    erasing: Annotated[float, between(0, 1)] = 0.4
    # With 0, an epoch shows each crop once. Else people take turns, and each shows this many crops in a row.
    views: Annotated[int, between(0, 1024)] = 0


class Split(Settings, frozen=True):
    """Which crops train and which test, where a set leaves a choice."""

    boxes: Literal["detected", "labeled"] = "detected"  # CUHK03's
    protocol: Literal["classic", "767/700"] = "classic"  # CUHK03's
    held_out: Annotated[float, between(0.01, 0.99)] = 0.3  # the share of the people of a user's set that test
    # For making choices: the share of training people who are held out, and scored in place of a test.
    validation: Annotated[float, between(0, 0.99)] = 0
    unseen_camera: Annotated[int, Meta(ge=0)] = 0  # a camera whose crops do not train; 0 is none
