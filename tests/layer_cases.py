"""Random settings and inputs for every type of layer that has bottoms."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    settings: str
    bottoms: list
    tops: int = 1
    fixed: int = 0  # how many of the last bottoms take no gradient


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def real(self, low, high):
        return round(self.rng.uniform(low, high), 3)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def flag(self):
        return self.pick("true", "false")

    def maybe(self, text):
        return self.pick(text, "")

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def image(self, channels=None, least=5):
        return self.normal(
            self.int(1, 3), channels or self.int(1, 7), *self.rng.integers(least, least + 7, 2)
        )

    def blob(self, least_axes=2):
        return self.normal(*self.rng.integers(2, 6, self.int(least_axes, 4)))

    def axis(self, array):
        return self.int(-array.ndim, array.ndim - 1)

    def pair(self, field, low, high, repeated=False):
        """A window's setting, in any of the ways that it can be written."""
        stem, a, b = field.removesuffix("_size"), self.int(low, high), self.int(low, high)
        forms = [f"{field}: {a}", f"{stem}_h: {a} {stem}_w: {b}"]
        return self.pick(*forms, *[f"{field}: {a} {field}: {b}"] * repeated)


def convolution(d):
    group = d.pick(1, 1, 2, 3)
    x = d.image(group * d.int(1, 3), least=7)
    window = [d.pair("kernel_size", 1, 3, True), d.pair("stride", 1, 3, True), d.pair("pad", 0, 2, True)]
    dilation = d.pick("", f"dilation: {d.int(1, 3)}", f"dilation: {d.int(1, 3)} dilation: {d.int(1, 2)}")
    bottoms = d.pick([x], [x], [x, d.normal(*x.shape)])
    own = f"num_output: {group * d.int(1, 4)} group: {group} bias_term: {d.flag()} {dilation}"
    return Case(f"convolution_param {{ {own} {' '.join(window)} }}", bottoms, len(bottoms))


def pooling(d):
    method, (height, width) = d.pick("MAX", "AVE"), (d.int(1, 5), d.int(1, 5))
    window = (
        f"kernel_h: {height} kernel_w: {width} pad_h: {d.int(0, height - 1)} pad_w: {d.int(0, width - 1)} "
        f"stride_h: {d.int(1, height)} stride_w: {d.int(1, width)}"
    )
    square = f"kernel_size: {height} stride: {d.int(1, height)} pad: {d.int(0, height - 1)}"
    sparse = f"kernel_size: 2 stride: {d.int(3, 4)} pad: 1"
    x = d.image()
    x = d.pick(x, np.round(x))  # ties go to the first maximum
    return Case(
        f"pooling_param {{ pool: {method} {d.pick(window, square, sparse, 'global_pooling: true')} }}", [x]
    )


def inner_product(d):
    x = d.blob()
    if d.pick(True, False):  # 16 rows, for which the torch engine computes the product's transpose
        x = np.resize(x, (16, *x.shape[1:])) + np.arange(16).reshape(-1, *[1] * (x.ndim - 1)) / 16
    own = f"num_output: {d.int(1, 9)} axis: {d.axis(x)} transpose: {d.flag()} bias_term: {d.flag()}"
    return Case(f"inner_product_param {{ {own} }}", [x])


def log(d):
    own = f"{d.maybe(f'base: {d.real(1.5, 10)}')} scale: {d.real(0.5, 2)} {d.maybe(f'shift: {d.real(0, 2)}')}"
    return Case(f"log_param {{ {own} }}", [np.abs(d.blob()) + 0.5])


def reduction(d):
    x, operation = d.blob(), d.pick("SUM", "ASUM", "SUMSQ", "MEAN")
    return Case(f"reduction_param {{ operation: {operation} axis: {d.axis(x)} coeff: {d.real(-2, 2)} }}", [x])


def power(d):
    exponent = d.pick(0, 1, 2, 3, 0.5, -1.3)
    x = d.blob() if exponent in (1, 2) else np.abs(d.blob()) + 0.5
    own = f"power: {exponent} scale: {d.real(0.5, 2)} {d.maybe(f'shift: {d.real(0, 2)}')}"
    return Case(f"power_param {{ {own} }}", [x])


def lrn(d):
    own = f"local_size: {d.pick(1, 3, 5)} alpha: {d.real(0.01, 2)} beta: {d.real(0.2, 1)} k: {d.real(0.5, 2)}"
    return Case(f"lrn_param {{ {d.maybe(own)} {d.maybe('norm_region: WITHIN_CHANNEL')} }}", [d.image()])


def batch_norm(d):
    own = [
        f"use_global_stats: {d.flag()}",
        f"eps: {d.real(0.001, 0.1)}",
        f"moving_average_fraction: {d.real(0.5, 1)}",
    ]
    x = d.pick(d.image(), d.normal(8, 5), d.normal(6, 3, 4)) * 2 + 1
    return Case(f"batch_norm_param {{ {' '.join(map(d.maybe, own))} }} {d.maybe('phase: TEST')}", [x])


def broadcast(name):
    def case(d):
        x = d.blob()
        axis = d.axis(x)
        start = axis % x.ndim
        axes = d.int(0, x.ndim - start)
        extra = f"bias_term: {d.flag()}" if name == "scale" else ""
        if d.pick(True, False):
            return Case(f"{name}_param {{ axis: {axis} num_axes: {d.pick(axes, -1)} {extra} }}", [x])
        return Case(f"{name}_param {{ axis: {axis} }}", [x, d.normal(*x.shape[start : start + max(axes, 1)])])

    return case


def eltwise(d):
    shape, count = d.blob().shape, d.int(2, 4)
    bottoms = [d.normal(*shape) for _ in range(count)]
    coefficients = " ".join(f"coeff: {d.real(-2, 2)}" for _ in bottoms)
    own = d.pick("", coefficients, f"operation: PROD stable_prod_grad: {d.flag()}", "operation: MAX")
    return Case(f"eltwise_param {{ {own} }}", [np.round(x) for x in bottoms] if "MAX" in own else bottoms)


def concat(d):
    x = d.blob()
    axis = d.axis(x)
    others = [d.normal(*x.take(range(d.int(1, 2)), axis).shape) for _ in range(d.int(0, 2))]
    return Case(f"concat_param {{ {d.pick(f'axis: {axis}', f'concat_dim: {axis % x.ndim}')} }}", [x, *others])


def slice_(d):
    x = d.blob()
    axis = d.axis(x)
    size = x.shape[axis]
    points = sorted(d.rng.choice(np.arange(1, size), d.int(0, size - 1), replace=False))
    own = d.pick(f"axis: {axis}", f"slice_dim: {axis % x.ndim}")
    own += "".join(f" slice_point: {point}" for point in points)
    return Case(f"slice_param {{ {own} }}", [x], len(points) + 1 if points else d.pick(1, size))


def flatten(d):
    x = d.blob()
    first = d.int(0, x.ndim - 1)
    return Case(f"flatten_param {{ axis: {first} end_axis: {d.pick(-1, d.int(first, x.ndim - 1))} }}", [x])


def reshape(d):
    own = d.pick(
        "shape { dim: [0, -1] }",
        "shape { dim: [-1, 0, 2, 5] }",
        "shape { dim: [2, 3] } axis: 1 num_axes: 1",
        "shape { dim: 1 } axis: 2 num_axes: 0",
        "shape { dim: [5, 4] } axis: -3",
        "shape { dim: [0, 1, -1] } axis: 1",
    )
    return Case(f"reshape_param {{ {own} }}", [d.normal(d.int(1, 3), 6, 4, 5)])


def crop(d):
    x, axis = d.normal(4, 5, 6, 7), d.int(-4, 3)
    offsets = d.pick([], [d.int(0, 2)], d.rng.integers(0, 3, 4 - axis % 4).tolist())
    reference = d.normal(*(size - d.int(2, 3) for size in x.shape))
    own = "".join(f" offset: {offset}" for offset in offsets)
    return Case(f"crop_param {{ axis: {axis} {own} }}", [x, reference], fixed=1)


def _normalisation(d):
    modes = [f"normalization: {mode}" for mode in ("FULL", "VALID", "BATCH_SIZE", "NONE")]
    return d.pick("", f"normalize: {d.flag()}", *modes)


def _classified(d):
    x = d.blob()
    axis = d.pick(-1, d.int(1, x.ndim - 1))
    return x, d.rng.integers(x.shape[axis], size=x.sum(axis).shape), axis


def softmax_with_loss(d):
    x, labels, axis = _classified(d)
    labels = d.pick(labels, labels, np.ones_like(labels))
    own = (
        f"softmax_param {{ axis: {axis} }} loss_param {{ {_normalisation(d)} {d.maybe('ignore_label: 1')} }}"
    )
    return Case(own, [x * d.pick(1, 1, 60), labels], fixed=1)


def accuracy(d):
    x, labels, axis = _classified(d)
    labels.flat[0] = 0  # with every label ignored, Caffe divides by zero
    own = f"axis: {axis} top_k: {d.int(1, 2)} {d.maybe('ignore_label: 1')}"
    return Case(f"accuracy_param {{ {own} }}", [d.pick(x, np.round(x)), labels], fixed=2)


def sigmoid_cross_entropy(d):
    x = d.blob() * 3
    targets = d.pick(d.rng.random(x.shape), d.rng.integers(-1, 2, x.shape))
    ignored = "ignore_label: -1" if targets.min() < 0 else ""
    return Case(f"loss_param {{ {_normalisation(d)} {ignored} }}", [x, targets], fixed=1)


def euclidean(d):
    x = d.blob()
    return Case("", [x, d.pick(d.normal(*x.shape), d.normal(len(x), x[0].size))])


def contrastive(d):
    rows, width = d.int(4, 9), d.int(1, 5)
    own = f"margin: {d.real(0.5, 4)} legacy_version: {d.flag()}"
    bottoms = [d.normal(rows, width), d.normal(rows, width), d.rng.integers(2, size=rows)]
    return Case(f"contrastive_loss_param {{ {own} }}", bottoms, fixed=1)


def softmax(d):
    x = d.blob()
    return Case(f"softmax_param {{ axis: {d.axis(x)} }}", [x])


def tile(d):
    x = d.blob(1)
    return Case(f"tile_param {{ axis: {d.axis(x)} tiles: {d.int(1, 4)} }}", [x])


CASES = {
    "Convolution": convolution,
    "Deconvolution": convolution,
    "Pooling": pooling,
    "InnerProduct": inner_product,
    "ReLU": lambda d: Case(d.maybe(f"relu_param {{ negative_slope: {d.real(-1, 1)} }}"), [d.blob(1)]),
    "PReLU": lambda d: Case(f"prelu_param {{ channel_shared: {d.flag()} }}", [d.blob()]),
    "ELU": lambda d: Case(d.maybe(f"elu_param {{ alpha: {d.real(0, 2)} }}"), [d.blob(1)]),
    "Sigmoid": lambda d: Case("", [d.blob(1) * 3]),
    "TanH": lambda d: Case("", [d.blob(1) * 2]),
    "Power": power,
    "Log": log,
    "Reduction": reduction,
    "LRN": lrn,
    "Dropout": lambda d: Case(f"dropout_param {{ dropout_ratio: {d.real(0, 0.9)} }} phase: TEST", [d.blob()]),
    "BatchNorm": batch_norm,
    "Scale": broadcast("scale"),
    "Bias": broadcast("bias"),
    "Eltwise": eltwise,
    "Concat": concat,
    "Slice": slice_,
    "Split": lambda d: Case("", [d.blob(1)], d.int(1, 3)),
    "Flatten": flatten,
    "Reshape": reshape,
    "Crop": crop,
    "Silence": lambda d: Case("", [d.blob() for _ in range(d.int(1, 2))], 0),
    "Softmax": softmax,
    "SoftmaxWithLoss": softmax_with_loss,
    "EuclideanLoss": euclidean,
    "SigmoidCrossEntropyLoss": sigmoid_cross_entropy,
    "ContrastiveLoss": contrastive,
    "Accuracy": accuracy,
    "Tile": tile,
}
