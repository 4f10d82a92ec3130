"""Starting weights for both streams, from the Hugging Face hub or from a caffemodel.

A stream's layers are named as in the source net, behind `img_` or `pb_`. ResNets use He's names. Other
families use the hub's own, with underscores for dots, and `_scale` after a BatchNorm's for its Scale.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from math import prod
from pathlib import Path

import numpy as np

from posebox.errors import PoseboxError, some_of
from posebox.formats.netspec import Transform
from posebox.formats.weights import Shape, Weights, fit_weights, read_weights

STREAMS = ("img_", "pb_")
HUB = "hub:"
HUB_STAGE = "hub"  # in a net that takes either source, this stage selects the hub's strides and scaling
_HUB_FILE = "model.safetensors"
_FIRST_CONVOLUTIONS = ("conv1", "conv_stem")
_HUB_STD = np.array([0.225, 0.224, 0.229]) * 255  # BGR


def names_trunk(weights: str) -> bool:
    """Whether a `weights` setting names a net on the hub or a caffemodel, and so no model of ours."""
    return weights.startswith(HUB) or weights.endswith((".caffemodel", ".h5")) or os.path.isfile(weights)  # noqa: PTH113


def hub_file(name: str) -> Path:
    """The weights of `NAME` or `NAME@REVISION`, in a folder that is named after their revision.

    The hub is asked only if its cache has no copy, so a later revision is never taken unasked.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    name, _, revision = name.partition("@")
    try:
        cached = try_to_load_from_cache(name, _HUB_FILE, revision=revision or None)
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(name, _HUB_FILE, revision=revision or None)
        )
    except Exception as error:  # the hub's errors come from several HTTP libraries
        raise PoseboxError(f"{name}: could not get {_HUB_FILE} from huggingface.co: {error}") from error


def read_trunk(path: Path, transform: Transform) -> Weights:
    """A caffemodel, or the hub's file as one."""
    if path.name != _HUB_FILE:
        return read_weights(path)
    from safetensors.numpy import load_file

    return from_hub(load_file(path), transform)


def _he_name(module: str) -> str | None:
    """The part of He's layer names that follows res, bn or scale, for one of torchvision's modules."""
    match = re.fullmatch(r"layer(\d)\.(\d+)\.(?:(?:conv|bn)(\d)|downsample\.\d)", module)
    if not match:
        return None
    branch = f"2{'abc'[int(match[3]) - 1]}" if match[3] else "1"
    return f"{int(match[1]) + 1}{chr(ord('a') + int(match[2]))}_branch{branch}"


def _layer_names(module: str) -> tuple[str, str, str]:
    """What one of the hub's modules is called here, if it is a convolution, a BatchNorm or its Scale."""
    if name := _he_name(module):
        return f"res{name}", f"bn{name}", f"scale{name}"
    name = module.replace(".", "_")
    return name, name, f"{name}_scale"


def from_hub(tensors: Mapping[str, np.ndarray], transform: Transform) -> Weights:
    """Convolutions and BatchNorms as Caffe layers, for BGR input that has been through `transform`."""
    weights: Weights = {}
    for key, array in tensors.items():
        module, _, role = key.rpartition(".")
        convolution, norm, scale = _layer_names(module)
        if module == "bn1" and "conv1.weight" in tensors:
            norm, scale = "bn_conv1", "scale_conv1"
        if array.ndim == 4 and module in _FIRST_CONVOLUTIONS:
            # The net scales all channels alike. What is left of each one's deviation goes into the filters.
            gain = 1 / (_HUB_STD * transform.scale)
            weights[convolution] = [(array[:, ::-1] * gain[:, None, None]).astype(np.float32)]
        elif array.ndim == 4:
            weights[convolution] = [array]
        elif role == "running_mean":
            weights[norm] = [array, tensors[f"{module}.running_var"], np.ones(1, np.float32)]
            weights[scale] = [tensors[f"{module}.weight"], tensors[f"{module}.bias"]]
    return weights


def stream_of(layer: str) -> str:
    """The prefix of a layer's stream, or nothing for a layer that is in neither."""
    return next((prefix for prefix in STREAMS if layer.startswith(prefix)), "")


def _family(layer: str) -> str:
    """What the layers of a trunk's blocks have in common: `res2c_branch2a` gives `res#_branch#`."""
    return re.sub(r"\d+(?:[a-z]\d*)?", "#", layer)


def _require_whole_trunk(layers: Sequence[str], copied: Weights, origin: object) -> None:
    """A fresh layer that is named like the copied ones, and lies before some, means a shallower source."""
    places = [index for index, name in enumerate(layers) if name in copied]
    families = {_family(layers[index]) for index in places}
    gaps = [
        name for name in layers[: max(places, default=0)] if name not in copied and _family(name) in families
    ]
    if gaps:
        raise PoseboxError(
            f"{origin}: it fills only part of this trunk, and has nothing for {some_of(gaps)}. "
            "Name the weights of this net's depth. If those layers are meant to start fresh, rename them."
        )


def into_streams(
    source: Weights, shapes: Mapping[str, Sequence[Shape]], origin: object, heads: Collection[str] = ()
) -> Weights:
    """Give each layer of the net the source's layer of its name. `heads` of another width start fresh.

    A stream that the source lacks starts from its layers with no prefix, or else from its other stream.
    """
    named = dict(source)
    present = {stream_of(name) for name in source}
    spare = min(present - {""}, default="")
    for prefix in set(STREAMS) - present:
        for name in (name for name in source if stream_of(name) == spare):
            named[prefix + name.removeprefix(spare)] = source[name]
    for name in set(heads) & set(named) & set(shapes):
        if [array.size for array in named[name]] != [*map(prod, shapes[name])]:
            del named[name]
    copied = fit_weights(named, shapes, origin)
    for prefix in ("", *STREAMS):
        layers = [name for name in shapes if stream_of(name) == prefix and name not in heads]
        _require_whole_trunk(layers, copied, origin)
    return copied
