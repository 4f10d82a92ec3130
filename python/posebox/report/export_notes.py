"""The sentences that tell another runtime's user how to feed an exported net, and how to read its outputs."""

from posebox.datasets.lsp import JOINTS
from posebox.engines.net import Net
from posebox.formats.colours import GREY
from posebox.formats.netspec import Transform
from posebox.people import heads
from posebox.people.record import PeopleRecord
from posebox.pose import dense
from posebox.pose.body import framing
from posebox.pose.body.maps import ABSENT_HEAD
from posebox.pose.body.record import BodyRecord
from posebox.pose.body.tree import TREE
from posebox.pose.record import PoseRecord
from posebox.reid.fusion_inputs import CONFIDENCE, PIXELS
from posebox.reid.record import ReidRecord

Record = PoseRecord | BodyRecord | PeopleRecord | ReidRecord


def _scaling(transform: Transform) -> str:
    means = ", ".join(f"{mean:g}" for mean in transform.mean)
    return f"Pixels are BGR, from 0 to 255. Subtract ({means}), and then multiply by {transform.scale:g}."


def _dense_use(record: PoseRecord, net: Net) -> list[str]:
    stride, _, multiple = dense.strides(net.blob_shapes)
    if record.frame:
        size = "Stretch a pedestrian's box to {} wide and {} high.".format(*record.frame)
    else:
        size = f"Resize the photo so that a standing person is {record.person_height:g} pixels tall."
    joints = zip(record.skeleton.joint_parts, record.skeleton.joints, strict=True)
    return [
        size,
        f"Pad it with the grey {GREY}: {dense.margin(stride)} pixels above and to the left, and "
        f"at least as many below and to the right, to make each side a multiple of {multiple}.",
        _scaling(record.transform),
        f"The sigmoid of `{dense.PARTS}` is each part's confidence in each cell. The cell in row r and "
        f"column c is centred on x = {stride}(c - 1) - 0.5, y = {stride}(r - 1) - 0.5 of the unpadded image.",
        f"The joints' channels are: {', '.join(f'{part} {joint}' for part, joint in joints)}.",
        f"`{dense.TYPES}` holds {len(record.centres[0])} types x {len(record.centres)} edges of scores, "
        "for a softmax over the types.",
        "A channel's highest cell is a rough place for its joint. posebox chooses all the cells together, "
        "with the graphical model in the JSON file.",
    ]


def _patch_use(record: PoseRecord) -> list[str]:
    return [
        f"The input is cut from a photo in which a standing person is {record.person_height:g} pixels tall.",
        _scaling(record.transform),
        "Class 0 is the background. The parts follow in the skeleton's order, each with one class for every "
        "combination of its edges' types. The JSON file has the skeleton and the graphical model.",
    ]


def _reid_use(record: ReidRecord, net: Net) -> list[str]:
    width, height = record.size
    channels = "and then its PoseBox's three, each resized" if record.box else "resized"
    lines = [
        f"`{PIXELS}` is the crop's three channels {channels} to {width} wide and {height} high. "
        "If the input is smaller, take their centre.",
        _scaling(record.transform),
    ]
    if record.box:
        lines.append(f"The PoseBox is of type {record.box.type}; posebox.reid.box.make_posebox makes it.")
    if CONFIDENCE in net.inputs:
        lines.append(
            f"`{CONFIDENCE}` is the joints' confidences, from 0 to 1, in this order: {', '.join(JOINTS)}."
        )
    lines.append(f"The descriptor is `{record.descriptors[0]}`.")
    if record.flip:
        lines.append(
            "Average it with that of the mirrored pixels, whose confidences have their sides swapped."
        )
    if record.relu:
        lines.append("Set its negative values to zero.")
    return [*lines, "Scale it to unit length, and compare descriptors by Euclidean distance."]


def _people_use(record: PeopleRecord, net: Net) -> list[str]:
    strides = [name.removeprefix("stride") for name in net.blob_shapes if name.startswith("stride")]
    side = record.detection.side
    return [
        f"Resize the photo to about the area of {side} x {side} pixels. People under 20 pixels are lost.",
        f"Pad it below and to the right with the grey {GREY}, to make each side a multiple of {strides[-1]}.",
        _scaling(record.transform),
        f"The outputs run over the cells of the strides {', '.join(strides)} in turn, each row by row. "
        "The cell in row r and column c of the stride s is centred on x = s(c + 0.5), y = s(r + 0.5).",
        f"`{heads.SCORES}` is the probability that a person's middle is near. `{heads.SIDES}` is the "
        f"distance from the cell's centre to their left, top, right and bottom, in units of {heads.UNIT}s.",
        f"Keep the boxes that score {record.detection.threshold:g} or more, "
        "and suppress those that overlap a better one.",
    ]


def _body_use(record: BodyRecord, net: Net) -> list[str]:
    joints = ", ".join(joint for joint, _, _ in TREE.parts)
    return [
        f"Cut a square round the middle of a person's box, {1 + 2 * framing.MARGIN:g} times its long side.",
        f"Paint it the grey {GREY} beyond the photo, and further from the box than "
        f"{framing.SIDE_MARGIN:g} of that side.",
        f"Resize it to {net.blob_shapes[dense.IMAGE][-1]} pixels each way.",
        _scaling(record.transform),
        f"Take one softmax over a joint's cells in `{dense.PARTS}` and its value in `{ABSENT_HEAD}`. That "
        "gives the probability that it is in each cell, and that it is not there. The cells tile the square.",
        f"The joints' channels are: {joints}. Left is the person's own.",
        f"`{dense.TYPES}` holds {len(record.centres[0])} types x {len(record.centres)} edges of scores, "
        "which posebox's graph uses to choose all the cells together.",
    ]


def how_to_use(record: Record | None, net: Net) -> list[str]:
    """How to make a net's inputs and read its outputs."""
    if isinstance(record, ReidRecord):
        return _reid_use(record, net)
    if isinstance(record, PeopleRecord):
        return _people_use(record, net)
    if isinstance(record, BodyRecord):
        return _body_use(record, net)
    if record is None:
        return [
            "This is a convolutional pose machine.",
            "Its input is BGR / 256 - 0.5, and a map of the person's centre.",
            "Its last output is a heat map for each of 14 joints and the background.",
        ]
    return _dense_use(record, net) if dense.PARTS in net.outputs else _patch_use(record)
