"""The types of layer that the torch and onnx engines implement, and reading a layer as one of them."""

from collections.abc import Callable
from typing import NamedTuple

from posebox.engines.analysis import shapes
from posebox.engines.analysis.layer import Layer, Sizes, refuse
from posebox.errors import suggest
from posebox.formats.prototxt import Message
from posebox.formats.schema import UnknownNameError, enum_name, typed
from posebox.formats.schema_table import LATER_LAYERS

MANY = 10**6
UNNAMED = "(automatic)"  # Caffe's name for the top of a loss layer that gives none


class Kind(NamedTuple):
    """A type's shape rule, the stems of the `*_param` fields that it reads, and its fewest and most blobs."""

    rule: Callable[..., Sizes] | None  # None for a source of data
    params: str = ""
    bottoms: tuple[int, int] = (1, 1)
    tops: tuple[int, int] = (1, 1)


KINDS = {
    "Input": Kind(None, "input", (0, 0), (1, MANY)),
    "Data": Kind(None, "data transform", (0, 0), (1, 2)),
    "ImageData": Kind(None, "image_data transform", (0, 0), (2, 2)),
    "HDF5Data": Kind(None, "hdf5_data", (0, 0), (1, MANY)),
    "Convolution": Kind(shapes.convolution, "convolution", (1, MANY), (1, MANY)),
    "Deconvolution": Kind(shapes.convolution, "convolution", (1, MANY), (1, MANY)),
    "Pooling": Kind(shapes.pooling, "pooling"),
    "InnerProduct": Kind(shapes.inner_product, "inner_product"),
    "ReLU": Kind(shapes.same, "relu"),
    "PReLU": Kind(shapes.prelu, "prelu"),
    "ELU": Kind(shapes.same, "elu"),
    "Sigmoid": Kind(shapes.same, "sigmoid"),
    "TanH": Kind(shapes.same, "tanh"),
    "Power": Kind(shapes.same, "power"),
    "Log": Kind(shapes.same, "log"),
    "Reduction": Kind(shapes.reduction, "reduction"),
    "LRN": Kind(shapes.lrn, "lrn"),
    "Dropout": Kind(shapes.dropout, "dropout"),
    "BatchNorm": Kind(shapes.batch_norm, "batch_norm"),
    "Scale": Kind(shapes.scale, "scale", (1, 2)),
    "Bias": Kind(shapes.scale, "bias", (1, 2)),
    "Eltwise": Kind(shapes.eltwise, "eltwise", (2, MANY)),
    "Concat": Kind(shapes.concat, "concat", (1, MANY)),
    "Tile": Kind(shapes.tile, "tile"),
    "Slice": Kind(shapes.slice_, "slice", tops=(1, MANY)),
    "Split": Kind(shapes.same, tops=(1, MANY)),
    "Flatten": Kind(shapes.flatten, "flatten"),
    "Reshape": Kind(shapes.reshape, "reshape"),
    "Crop": Kind(shapes.crop, "crop", (2, 2)),
    "Silence": Kind(shapes.silence, "", (1, MANY), (0, 0)),
    "Softmax": Kind(shapes.softmax, "softmax"),
    "SoftmaxWithLoss": Kind(shapes.classification, "softmax loss", (2, 2), (1, 2)),
    "EuclideanLoss": Kind(shapes.regression, "", (2, 2)),
    "SigmoidCrossEntropyLoss": Kind(shapes.regression, "loss", (2, 2)),
    "ContrastiveLoss": Kind(shapes.contrastive, "contrastive_loss", (3, 3)),
    "Accuracy": Kind(shapes.classification, "accuracy", (2, 2), (1, 2)),
}
CAFFE_ONLY = (
    "AbsVal", "ArgMax", "BNLL", "BatchReindex", "DummyData", "Embed", "Exp", "Filter", "HDF5Output",
    "HingeLoss", "Im2col", "InfogainLoss", "LSTM", "LSTMUnit", "MVN", "MemoryData",
    "MultinomialLogisticLoss", "Parameter", "Python", "RNN", "SPP", "Threshold",
    "WindowData",
)  # fmt: skip


def read_layer(source: Message, phase: str) -> Layer:
    """Check a layer's type, fields and numbers of blobs."""
    name = source.get("type")
    if name in CAFFE_ONLY:
        refuse(source, f"the {name} layer")
    if type(name) is not str:
        source.fail("a layer needs a type, in quotes")
    if name in LATER_LAYERS:
        source.fail(f"BVLC added the {name} layer after Caffe 1.0.", error=UnknownNameError)
    if name not in KINDS:
        cause = f"Caffe 1.0 has no layer type '{name}'.{suggest(name, [*KINDS, *CAFFE_ONLY])}"
        source.fail(cause, error=UnknownNameError)
    kind = KINDS[name]
    if "blobs" in source:
        refuse(source, "weights written in a prototxt")
    spec = typed(source, "LayerParameter")
    own = [f"{stem}_param" for stem in kind.params.split()]
    for field, _ in spec.ListFields():
        if field.name.endswith("_param") and field.name not in own:
            refuse(source, f"{field.name} on a {name} layer, where Caffe ignores it")
    tops = tuple(spec.top) or ((f"{UNNAMED} {spec.name}",) if name.endswith("Loss") else ())
    for what, count, (low, high) in (
        ("bottom", len(spec.bottom), kind.bottoms),
        ("top", len(tops), kind.tops),
    ):
        if name == "Pooling" and what == "top" and count == 2:
            refuse(source, "Pooling's second top")
        if not low <= count <= high:
            wanted = low if low == high else f"at least {low}" if high == MANY else f"{low} or {high}"
            source.fail(f"it has {count} {what}(s), and a {name} layer takes {wanted}")
    training = (enum_name(spec, "phase") if spec.HasField("phase") else phase) == "TRAIN"
    return Layer(
        source,
        spec,
        getattr(spec, own[0]) if own else None,
        spec.name,
        name,
        tuple(spec.bottom),
        tops,
        training,
    )
