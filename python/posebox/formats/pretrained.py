"""ImageNet weights for both streams, from the Hugging Face hub or from a caffemodel.

A stream's layers are named as in the source net, behind `img_` or `pb_`. ResNets use He's names.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from posebox.errors import PoseboxError
from posebox.formats.netspec import Transform
from posebox.formats.weights import Shape, Weights, fit_weights

STREAMS = ("img_", "pb_")
HUB = "hub:"
HUB_STAGE = "hub"  # in a net that takes either source, this stage selects the hub's strides and scaling
_HUB_STD = np.array([0.225, 0.224, 0.229]) * 255  # BGR


def download(name: str) -> dict[str, np.ndarray]:
    """The tensors of a model on the hub; after the first time they come from its cache."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    try:
        return load_file(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # the hub's errors come from several HTTP libraries
        raise PoseboxError(f"{name}: could not get model.safetensors from huggingface.co: {error}") from error


def _he_name(module: str) -> str | None:
    """The part of He's layer names that follows res, bn or scale, for one of torchvision's modules."""
    match = re.fullmatch(r"layer(\d)\.(\d+)\.(?:(?:conv|bn)(\d)|downsample\.\d)", module)
    if not match:
        return None
    branch = f"2{'abc'[int(match[3]) - 1]}" if match[3] else "1"
    return f"{int(match[1]) + 1}{chr(ord('a') + int(match[2]))}_branch{branch}"


def from_torchvision(tensors: Mapping[str, np.ndarray], transform: Transform) -> Weights:
    """A torchvision-style ResNet as Caffe layers, for BGR input that has been through `transform`."""
    weights: Weights = {}
    for key, array in tensors.items():
        module, _, role = key.rpartition(".")
        name = "_conv1" if module == "bn1" else _he_name(module)
        if module == "conv1":
            # The net scales all channels alike. What is left of each one's deviation goes into the filters.
            gain = 1 / (_HUB_STD * transform.scale)
            weights["conv1"] = [(array[:, ::-1] * gain[:, None, None]).astype(np.float32)]
        elif name and array.ndim == 4:
            weights[f"res{name}"] = [array]
        elif name and role == "running_mean":
            weights[f"bn{name}"] = [array, tensors[f"{module}.running_var"], np.ones(1, np.float32)]
            weights[f"scale{name}"] = [tensors[f"{module}.weight"], tensors[f"{module}.bias"]]
    return weights


def into_streams(source: Weights, shapes: Mapping[str, Sequence[Shape]], origin: str | Path) -> Weights:
    """Give each layer of the net the source's layer of the same name, with or without a stream's prefix."""
    named = {prefix + name: arrays for name, arrays in source.items() for prefix in ("", *STREAMS)}
    return fit_weights(named, shapes, origin)
