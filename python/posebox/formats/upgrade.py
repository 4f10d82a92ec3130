"""Caffe's older prototxt dialects, `layers` and `input_dim`, rewritten in the current one."""

from itertools import zip_longest
from pathlib import Path

from posebox.formats.prototxt import Message, read_prototxt

# The old enum's names are the types in capitals with underscores, but for these.
_IRREGULAR = {
    "ABSVAL": "AbsVal", "ARGMAX": "ArgMax", "BNLL": "BNLL", "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output", "IM2COL": "Im2col", "LRN": "LRN", "MVN": "MVN", "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss", "TANH": "TanH",
}  # fmt: skip
_PER_BLOB = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}
OLD_TRANSFORM = ("scale", "mean_file", "crop_size", "mirror")
_SOLVER_FIELDS = ("net", "train_net", "net_param", "train_net_param", "base_lr", "lr_policy", "max_iter")


def _upgrade_layer(layer: Message) -> Message:
    if "layer" in layer:
        layer.fail("this is Caffe's dialect of 2013; convert the file with upgrade_net_proto_text")
    kind = str(layer.get("type", ""))
    layer.set("type", _IRREGULAR.get(kind, kind.title().replace("_", "")))
    columns = [layer.all(name) for name in _PER_BLOB]
    for name in _PER_BLOB:
        layer.set(name)
    rows = (zip(_PER_BLOB.values(), row, strict=True) for row in zip_longest(*columns))
    layer.set("param", *(Message.of(**{k: v for k, v in row if v is not None}) for row in rows))
    transform = layer.child("transform_param")
    for source in map(layer.child, ("data_param", "image_data_param", "window_data_param")):
        transform.fields += [entry for entry in source.fields if entry.name in OLD_TRANSFORM]
        source.fields = [entry for entry in source.fields if entry.name not in OLD_TRANSFORM]
    if transform.fields:
        layer.set("transform_param", transform)
    return layer


def upgrade(net: Message) -> Message:
    """Rewrite a net in place, and give it back."""
    if "layers" in net and "layer" in net:
        net.fail("it mixes `layers` with `layer`; Caffe takes one or the other")
    for name in ("layer", "layers", "input_shape"):
        for entry in net.fields:
            if entry.name == name and not isinstance(entry.value, Message):
                net.fail(f"{name} needs braces", entry.line)
    layers = net.all("layer") + [_upgrade_layer(layer) for layer in net.all("layers")]
    dims = net.all("input_dim")
    shapes = net.all("input_shape") or [Message.of(dim=dims[i : i + 4]) for i in range(0, len(dims), 4)]
    if shapes:
        if len(shapes) != len(net.all("input")) or len(dims) % 4:
            net.fail("each input needs one input_shape, or four input_dim")
        layer = Message.of(
            name="input", type="Input", top=net.all("input"), input_param=Message.of(shape=shapes)
        )
        layer.file = net.file
        layer.line = next(entry.line for entry in net.fields if entry.name == "input")
        layers.insert(0, layer)
    for name in ("layers", "input", "input_dim", "input_shape"):
        net.set(name)
    net.set("layer", *layers)
    return net


def is_solver(file: Message) -> bool:
    """Whether a parsed prototxt is a solver rather than a net."""
    has_layers = "layer" in file or "layers" in file
    return not has_layers and any(name in file for name in _SOLVER_FIELDS)


def read_net(path: Path) -> Message:
    """Parse a net's prototxt, of any dialect."""
    file = read_prototxt(path)
    if is_solver(file):
        named = file.get("net", file.get("train_net"))
        file.fail("this is a solver, and a net is needed" + (f"; its net is {named}" if named else ""))
    return upgrade(file)
