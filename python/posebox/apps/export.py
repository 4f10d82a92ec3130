"""`posebox export`: a model's nets as files that other runtimes load, with a note on how to use them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from posebox.engines.net import Net
from posebox.engines.onnx.encoding import encode
from posebox.engines.onnx.network import OnnxNetwork
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats import netspec
from posebox.formats.files import write_text
from posebox.formats.outputs import filling
from posebox.formats.prototxt import write_prototxt
from posebox.formats.weights import write_weights
from posebox.people.record import PeopleRecord, read_people_model
from posebox.pose import dense
from posebox.pose.body.record import read_body_model
from posebox.pose.record import PoseRecord, read_pose_model
from posebox.reid.joints import CPM, MODEL
from posebox.reid.record import ReidRecord, read_reid_model
from posebox.report.export_notes import Record, how_to_use

FORMATS = ("onnx", "caffemodel")
NOTE = "README.txt"
_OF_ONE_NET: dict[str, Callable[[Path], tuple[Path, Record]]] = {
    "pose": read_pose_model,
    "body": read_body_model,
    "people": read_people_model,
}
Axes = list[int | str]


@dataclass(frozen=True)
class Exported:
    """One of a model's nets. `record` is None for a CPM, which has none."""

    name: str  # the stem of its files
    folder: Path
    record: Record | None


def _nets_of(model: Path) -> list[Exported]:
    task = str(model_files.find_model(model)[1].get("task"))
    if task in _OF_ONE_NET:
        return [Exported("net", *_OF_ONE_NET[task](model))]
    folder, record = read_reid_model(model)
    nets = [Exported("net", folder, record)]
    if record.joints == MODEL:
        nets.append(Exported("pose", *read_pose_model(folder / model_files.POSE)))
    elif record.joints == CPM:
        nets.append(Exported("pose", folder / model_files.POSE, None))
    return nets


def _write_net(exported: Exported, form: str, out: Path) -> list[str]:
    """Write one net's files, and give its part of the note."""
    deploy = netspec.select(model_files.read_net(exported.folder), "TEST")
    net = Net(deploy, model_files.weights_file(exported.folder), "onnx").require_weights()
    descriptors = exported.record.descriptors if isinstance(exported.record, ReidRecord) else ()
    outputs = list(dict.fromkeys([*descriptors, *net.outputs]))
    axes: dict[str, Axes] = {blob: ["batch", *net.blob_shapes[blob][1:]] for blob in (*net.inputs, *outputs)}
    if isinstance(exported.record, PeopleRecord):
        for blob, lengths in axes.items():
            lengths[2:] = ("height", "width") if blob in net.inputs else ("cells",)
    elif isinstance(exported.record, PoseRecord) and dense.is_dense(deploy):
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
    return lines + [f"  {line}" for line in how_to_use(exported.record, net)]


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
