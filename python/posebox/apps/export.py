"""`posebox export`: a model's nets as files that other runtimes load, with a note on how to use them."""

from dataclasses import dataclass
from pathlib import Path

from posebox.datasets.lsp import JOINTS
from posebox.engines.net import Net
from posebox.engines.onnx.encoding import encode
from posebox.engines.onnx.network import OnnxNetwork
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats import netspec
from posebox.formats.files import write_text
from posebox.formats.netspec import Transform
from posebox.formats.outputs import filling
from posebox.formats.prototxt import write_prototxt
from posebox.formats.weights import write_weights
from posebox.pose import dense
from posebox.pose.record import PoseRecord, read_pose_model
from posebox.reid.fusion_inputs import CONFIDENCE, PIXELS
from posebox.reid.joints import CPM, MODEL
from posebox.reid.record import ReidRecord, read_reid_model

FORMATS = ("onnx", "caffemodel")
NOTE = "README.txt"
Axes = list[int | str]


@dataclass(frozen=True)
class Exported:
    """One of a model's nets. `record` is None for a CPM, which has none."""

    name: str  # the stem of its files
    folder: Path
    record: PoseRecord | ReidRecord | None


def _nets_of(model: Path) -> list[Exported]:
    if model_files.find_model(model)[1].get("task") == "pose":
        return [Exported("net", *read_pose_model(model))]
    folder, record = read_reid_model(model)
    nets = [Exported("net", folder, record)]
    if record.joints == MODEL:
        nets.append(Exported("pose", *read_pose_model(folder / model_files.POSE)))
    elif record.joints == CPM:
        nets.append(Exported("pose", folder / model_files.POSE, None))
    return nets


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
        f"Pad it with the grey {dense.GREY}: {dense.margin(stride)} pixels above and to the left, and "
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
    lines = [
        f"`{PIXELS}` is the crop's three channels and then its PoseBox's three, each resized to "
        f"{width} wide and {height} high. If the input is smaller, take their centre.",
        _scaling(record.transform),
        f"The PoseBox is of type {record.box.type}; posebox.reid.box.make_posebox makes it.",
    ]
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


def _use(record: PoseRecord | ReidRecord | None, net: Net) -> list[str]:
    """How to make a net's inputs and read its outputs."""
    if isinstance(record, ReidRecord):
        return _reid_use(record, net)
    if record is None:
        return [
            "This is a convolutional pose machine.",
            "Its input is BGR / 256 - 0.5, and a map of the person's centre.",
            "Its last output is a heat map for each of 14 joints and the background.",
        ]
    return _dense_use(record, net) if dense.PARTS in net.outputs else _patch_use(record)


def _write_net(exported: Exported, form: str, out: Path) -> list[str]:
    """Write one net's files, and give its part of the note."""
    deploy = netspec.select(model_files.read_net(exported.folder), "TEST")
    net = Net(deploy, model_files.weights_file(exported.folder), "onnx").require_weights()
    descriptors = exported.record.descriptors if isinstance(exported.record, ReidRecord) else ()
    outputs = list(dict.fromkeys([*descriptors, *net.outputs]))
    axes: dict[str, Axes] = {blob: ["batch", *net.blob_shapes[blob][1:]] for blob in (*net.inputs, *outputs)}
    if dense.is_dense(deploy):
        for blob, lengths in axes.items():
            lengths[2:] = ("height", "width") if blob in net.inputs else (f"{blob}_rows", f"{blob}_columns")

    if form == "onnx":
        files = [out / f"{exported.name}.onnx"]
        network = OnnxNetwork(deploy)
        network.set_weights(net.params)
        graph = network.graph({blob: blob for blob in outputs})
        graph.inputs = {blob: axes[blob] for blob in graph.inputs}
        graph.outputs = {blob: axes[blob] for blob in graph.outputs}
        files[0].write_bytes(encode(graph, exported.name))
    else:
        files = [out / f"{exported.name}.prototxt", out / f"{exported.name}.caffemodel"]
        write_prototxt(files[0], deploy)
        write_weights(files[1], net.params)
    if exported.record:
        files.append(out / f"{exported.name}.json")
        model_files.copy(exported.folder / model_files.RECORD, files[-1])

    lines = [", ".join(file.name for file in files)]
    for blob, lengths in axes.items():
        lines.append(
            f"  {'Input' if blob in net.inputs else 'Output'} `{blob}`: {' x '.join(map(str, lengths))}"
        )
    return lines + [f"  {line}" for line in _use(exported.record, net)]


def export(model: str | Path, form: str, out: Path) -> list[str]:
    """Write each of a model's nets into a folder, in float32 and with a free batch size. Gives their names.

    Args:
        model: a shipped model's name, or a trained model's folder.
        form: "onnx", or "caffemodel" for a prototxt and binary weights.
        out: the folder. A file there that `export` did not write is never replaced.

    Example:
        >>> export("market", "onnx", Path("exported"))
        ['README.txt', 'net.json', 'net.onnx', 'pose.json', 'pose.onnx']
    """
    if form not in FORMATS:
        raise PoseboxError(f"there is no format '{form}'; choose from {', '.join(FORMATS)}")
    nets = _nets_of(Path(model))
    if out.resolve() in (each.folder for each in nets):
        raise PoseboxError(f"{out}: this is the model's own folder; export to another")
    with filling(out, "export") as staging:
        sections = ["These nets were exported by posebox. All inputs and outputs are float32."]
        sections += ["\n".join(_write_net(each, form, staging)) for each in nets]
        write_text(staging / NOTE, "\n\n".join(sections) + "\n")
        return sorted(file.name for file in staging.iterdir())
