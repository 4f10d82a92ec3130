"""Rewritings of a graph that leave its results the same, but for rounding, and make it faster."""

import numpy as np

from posebox.engines.onnx.graph import Graph, Op


def _per_channel(op: Op | None, channels: int) -> np.ndarray | None:
    """The constant of a Mul or an Add, if it has one value for each channel of an image."""
    if op is None or op.type not in ("Mul", "Add"):
        return None
    constant = op.inputs[1]
    return (
        constant.ravel() if np.shape(constant) == (channels, 1, 1) and not isinstance(constant, str) else None
    )


def fold_constants(graph: Graph) -> None:
    """Take the BatchNorm and Scale after each convolution into its weights and bias."""
    readers = graph.sole_readers()
    folded = set()
    for op in graph.ops:
        transposed = op.type == "ConvTranspose" and op.attributes["group"] == 1
        if op.type != "Conv" and not transposed:
            continue
        kernels = np.asarray(op.inputs[1])
        channels = kernels.shape[1] if transposed else len(kernels)
        gain = np.ones(channels, np.float32)
        bias = np.asarray(op.inputs[2]) if len(op.inputs) > 2 else np.zeros(channels, np.float32)
        while (constant := _per_channel(readers.get(op.outputs[0]), channels)) is not None:
            follower = readers[op.outputs[0]]
            if follower.type == "Mul":
                gain = gain * constant
                bias = bias * constant
            else:
                bias = bias + constant
            op.outputs = follower.outputs
            folded.add(id(follower))
        if (gain != 1).any():
            kernels = kernels * (gain[:, None, None] if transposed else gain[:, None, None, None])
        op.inputs[1:] = [kernels, bias]
    graph.ops = [op for op in graph.ops if id(op) not in folded]


def replace_deconvolutions(graph: Graph) -> None:
    """Where a deconvolution's windows tile its top, use a 1 x 1 convolution and rearrange the channels."""
    ops = []
    for op in graph.ops:
        if op.type != "ConvTranspose" or not _tiles(op):
            ops.append(op)
            continue
        x, kernels, bias = op.inputs
        side = op.attributes["strides"][0]
        # From inputs x outputs x rows x columns to (rows x columns x outputs) x inputs x 1 x 1.
        matrix = np.transpose(kernels, (2, 3, 1, 0)).reshape(-1, len(kernels), 1, 1)
        stacked = f"{op.outputs[0]}/stacked"
        ops.append(Op("Conv", [x, matrix, np.tile(bias, side * side)], [stacked], {"kernel_shape": (1, 1)}))
        ops.append(Op("DepthToSpace", [stacked], op.outputs, {"blocksize": side}))
    graph.ops = ops


def _tiles(deconvolution: Op) -> bool:
    window = deconvolution.attributes
    square = len({*window["kernel_shape"], *window["strides"]}) == 1
    return square and window["group"] == 1 and not any(window["pads"]) and window["dilations"] == (1, 1)
