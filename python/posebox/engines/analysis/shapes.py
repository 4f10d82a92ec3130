"""For each type of layer, Caffe's rule from its bottoms' shapes to its tops' and its parameters'."""

from itertools import pairwise
from math import ceil, floor, prod

from posebox.engines.analysis.layer import Layer, Sizes, constant, refuse, show
from posebox.formats.schema import enum_name
from posebox.formats.weights import Shape


def same(layer: Layer, bottom: Shape) -> Sizes:
    """Element-wise layers, and Split."""
    return Sizes([bottom] * len(layer.tops))


def silence(layer: Layer, *bottoms: Shape) -> Sizes:
    return Sizes([])


def _image(layer: Layer, bottom: Shape) -> None:
    layer.require(len(bottom) == 4, layer.mismatch([bottom], "it needs a bottom with four axes"))


def _with_bias(layer: Layer, weights: Shape) -> list:
    layer.require(layer.param.num_output, "it needs a num_output above 0")
    bias = [((layer.param.num_output,), layer.param.bias_filler)] if layer.param.bias_term else []
    return [(weights, layer.param.weight_filler), *bias]


def convolution(layer: Layer, *bottoms: Shape) -> Sizes:
    """Convolution and Deconvolution."""
    bottom = bottoms[0]
    outputs = layer.param.num_output
    group = layer.param.group
    if len(bottom) != 4 or layer.axis(layer.param.axis, bottom) != 1:
        refuse(
            layer.source, f"convolution over anything but the last two of four axes (it gets {show(bottom)})"
        )
    layer.require(len(set(bottoms)) == 1, layer.mismatch(bottoms, "its bottoms must be of one shape"))
    layer.require(len(bottoms) == len(layer.tops), "it needs one top for each bottom")
    channels = bottom[1]
    window = layer.window(bottom)
    fits = group and channels % group == outputs % group == 0
    layer.require(fits, f"group {group} must divide its {channels} channels and its {outputs} outputs")
    axes = [(size, d * (k - 1) + 1, s, p) for size, k, s, p, d in zip(bottom[2:], *window, strict=True)]
    if layer.type == "Convolution":
        sides = [(size + 2 * p - span) // s + 1 for size, span, s, p in axes]
        weights = (outputs, channels // group, *window.kernel)
        places = prod(sides)
    else:
        sides = [(size - 1) * s + span - 2 * p for size, span, s, p in axes]
        weights = (channels, outputs // group, *window.kernel)
        places = prod(bottom[2:])
    layer.require(min(sides) > 0, f"its {show(window.kernel)} kernel does not fit a bottom of {show(bottom)}")
    work = len(bottoms) * bottom[0] * places * prod(weights)
    return Sizes([(bottom[0], outputs, *sides)] * len(bottoms), _with_bias(layer, weights), work)


def pooling(layer: Layer, bottom: Shape) -> Sizes:
    _image(layer, bottom)
    if enum_name(layer.param, "pool") == "STOCHASTIC":
        refuse(layer.source, "pool: STOCHASTIC")
    window = layer.window(bottom)
    rounded = floor if enum_name(layer.param, "round_mode") == "FLOOR" else ceil
    sides = []
    for size, kernel, stride, pad, _ in zip(bottom[2:], *window, strict=True):
        layer.require(pad < kernel, "its pad must be smaller than its kernel")
        side = rounded((size + 2 * pad - kernel) / stride) + 1
        if (side - 1) * stride >= size + pad:
            if not any(window.pad):
                refuse(
                    layer.source, f"a pooling whose last window lies wholly outside its {show(bottom)} bottom"
                )
            side -= 1
        sides.append(side)
    layer.require(min(sides) > 0, f"its {show(window.kernel)} kernel does not fit a bottom of {show(bottom)}")
    return Sizes([(*bottom[:2], *sides)])


def inner_product(layer: Layer, bottom: Shape) -> Sizes:
    axis = layer.axis(layer.param.axis, bottom)
    outputs = layer.param.num_output
    inputs = prod(bottom[axis:])
    weights = (inputs, outputs) if layer.param.transpose else (outputs, inputs)
    return Sizes([(*bottom[:axis], outputs)], _with_bias(layer, weights), prod(bottom) * outputs)


def prelu(layer: Layer, bottom: Shape) -> Sizes:
    channels = bottom[layer.axis(1, bottom)]
    filler = layer.param.filler if layer.param.HasField("filler") else constant(0.25)
    return Sizes([bottom], [(() if layer.param.channel_shared else (channels,), filler)])


def lrn(layer: Layer, bottom: Shape) -> Sizes:
    _image(layer, bottom)
    layer.require(layer.param.local_size % 2, "local_size must be odd")
    return Sizes([bottom])


def dropout(layer: Layer, bottom: Shape) -> Sizes:
    layer.require(0 <= layer.param.dropout_ratio < 1, "dropout_ratio must be from 0 to below 1")
    return Sizes([bottom])


def softmax(layer: Layer, bottom: Shape) -> Sizes:
    layer.axis(layer.param.axis, bottom)
    return Sizes([bottom])


def batch_norm(layer: Layer, bottom: Shape) -> Sizes:
    specs = layer.spec.param
    layer.require(
        len(specs) == 3 or not any(each.lr_mult for each in specs), "its statistics need lr_mult: 0"
    )
    channels = (bottom[layer.axis(1, bottom)],)
    return Sizes([bottom], [(shape, constant(0)) for shape in (channels, channels, (1,))])


def scale(layer: Layer, bottom: Shape, *given: Shape) -> Sizes:
    """Scale and Bias, whose operand is a parameter or a second bottom."""
    param = layer.param
    axis = 0 if given == ((),) else layer.axis(param.axis, bottom)
    if given:
        operand = given[0]
        params = []
        rule = f"its second bottom must match the first from axis {axis}"
        layer.require(bottom[axis : axis + len(operand)] == operand, layer.mismatch([bottom, operand], rule))
    else:
        layer.require(-1 <= param.num_axes <= len(bottom) - axis, f"num_axes does not fit {show(bottom)}")
        operand = bottom[axis:] if param.num_axes < 0 else bottom[axis : axis + param.num_axes]
        params = [(operand, param.filler if param.HasField("filler") else constant(layer.type == "Scale"))]
    if layer.type == "Scale" and param.bias_term:
        params.append((operand, param.bias_filler))
    return Sizes([bottom], params)


def eltwise(layer: Layer, *bottoms: Shape) -> Sizes:
    layer.require(len(set(bottoms)) == 1, layer.mismatch(bottoms, "its bottoms must be of one shape"))
    coefficients = len(layer.param.coeff)
    layer.require(coefficients in (0, len(bottoms)), "it needs one coeff for each bottom, or none")
    layer.require(not coefficients or enum_name(layer.param, "operation") == "SUM", "only SUM takes coeff")
    return Sizes([bottoms[0]])


def reduction(layer: Layer, bottom: Shape) -> Sizes:
    return Sizes([bottom[: layer.axis(layer.param.axis, bottom)]])


def joining_axis(layer: Layer, bottom: Shape) -> int:
    """The axis of a Concat or a Slice, under its current name or its old one."""
    old = f"{layer.type.lower()}_dim"
    layer.require(
        not (layer.param.HasField(old) and layer.param.HasField("axis")), f"give axis or {old}, not both"
    )
    return layer.axis(getattr(layer.param, old if layer.param.HasField(old) else "axis"), bottom)


def concat(layer: Layer, *bottoms: Shape) -> Sizes:
    axis = joining_axis(layer, bottoms[0])
    rest = {(len(shape), shape[:axis], shape[axis + 1 :]) for shape in bottoms}
    layer.require(len(rest) == 1, layer.mismatch(bottoms, f"its bottoms may differ on axis {axis} only"))
    return Sizes([(*bottoms[0][:axis], sum(shape[axis] for shape in bottoms), *bottoms[0][axis + 1 :])])


def tile(layer: Layer, bottom: Shape) -> Sizes:
    axis = layer.axis(layer.param.axis, bottom)
    layer.require(layer.param.tiles > 0, "it needs tiles above 0")
    return Sizes([(*bottom[:axis], bottom[axis] * layer.param.tiles, *bottom[axis + 1 :])])


def slice_(layer: Layer, bottom: Shape) -> Sizes:
    axis = joining_axis(layer, bottom)
    count = len(layer.tops)
    size = bottom[axis]
    layer.require(layer.param.slice_point or size % count == 0, f"{size} does not divide into {count} tops")
    cuts = [0, *(layer.param.slice_point or range(size // count, size, size // count)), size]
    widths = [end - start for start, end in pairwise(cuts)]
    layer.require(
        len(widths) == count and min(widths) > 0, f"it needs {count - 1} rising slice_point below {size}"
    )
    return Sizes([(*bottom[:axis], width, *bottom[axis + 1 :]) for width in widths])


def flatten(layer: Layer, bottom: Shape) -> Sizes:
    first = layer.axis(layer.param.axis, bottom)
    last = layer.axis(layer.param.end_axis, bottom)
    layer.require(first <= last, "axis must not come after end_axis")
    return Sizes([(*bottom[:first], prod(bottom[first : last + 1]), *bottom[last + 1 :])])


def reshape(layer: Layer, bottom: Shape) -> Sizes:
    param = layer.param
    wrong = f"a bottom of {show(bottom)} cannot take this shape"
    start = param.axis if param.axis >= 0 else len(bottom) + param.axis + 1
    end = len(bottom) if param.num_axes == -1 else start + param.num_axes
    dims = list(param.shape.dim)
    copied = [start + i for i, dim in enumerate(dims) if dim == 0]
    layer.require(0 <= start <= end <= len(bottom) and max(copied, default=-1) < len(bottom), wrong)
    top = [*bottom[:start], *(dim or bottom[start + i] for i, dim in enumerate(dims)), *bottom[end:]]
    if top.count(-1) == 1:
        top[top.index(-1)] = prod(bottom) // -prod(top)
    layer.require(min(top, default=1) > 0 and prod(top) == prod(bottom), wrong)
    return Sizes([tuple(top)])


def crop_offsets(layer: Layer, bottom: Shape) -> list[int]:
    """Where a Crop starts on each axis."""
    axis = layer.axis(layer.param.axis, bottom)
    offsets = list(layer.param.offset) or [0]
    layer.require(
        len(offsets) in (1, len(bottom) - axis), "it needs one offset, or one for each cropped axis"
    )
    return [0] * axis + offsets * ((len(bottom) - axis) // len(offsets))


def crop(layer: Layer, bottom: Shape, reference: Shape) -> Sizes:
    axis = layer.axis(layer.param.axis, bottom)
    top = (*bottom[:axis], *reference[axis:])
    offsets = crop_offsets(layer, bottom)
    fits = len(top) == len(bottom) and all(o + t <= b for o, t, b in zip(offsets, top, bottom, strict=True))
    layer.require(fits, layer.mismatch([bottom, reference], "the crop must lie within its first bottom"))
    return Sizes([top])


def classification(layer: Layer, scores: Shape, labels: Shape) -> Sizes:
    """SoftmaxWithLoss and Accuracy."""
    classes = scores[layer.axis(layer.param.axis, scores)]
    rule = "it needs one label for each prediction"
    fits = prod(scores) == classes * prod(labels) and (layer.type == "Accuracy" or scores[:1] == labels[:1])
    layer.require(fits, layer.mismatch([scores, labels], rule))
    if layer.type == "Accuracy":
        layer.require(0 < layer.param.top_k <= classes, f"top_k must be from 1 to its {classes} classes")
        if len(layer.tops) > 1:
            refuse(layer.source, "Accuracy's second top")
    return Sizes([(), scores][: len(layer.tops)])


def regression(layer: Layer, values: Shape, targets: Shape) -> Sizes:
    """EuclideanLoss and SigmoidCrossEntropyLoss."""
    fits = values and values[:1] == targets[:1] and prod(values) == prod(targets)
    layer.require(fits, layer.mismatch([values, targets], "it needs one target for each value"))
    return Sizes([()])


def contrastive(layer: Layer, a: Shape, b: Shape, similar: Shape) -> Sizes:
    fits = a and a == b and prod(a[2:]) == 1 and prod(similar) == a[0]
    layer.require(fits, layer.mismatch([a, b, similar], "it needs two N x C bottoms and N labels"))
    return Sizes([()])
