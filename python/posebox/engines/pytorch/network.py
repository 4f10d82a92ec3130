"""A net's parameters and data on a device, and its forward pass."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count

import numpy as np
import torch
from torch import Tensor

from posebox.engines.analysis.layer import Layer
from posebox.engines.analysis.plan import Node, Param, Plan
from posebox.engines.devices import choose_device
from posebox.engines.fillers import fill
from posebox.engines.pytorch.device import Team, in_layout
from posebox.engines.pytorch.program import Folded, Program
from posebox.engines.sources import Source, open_source
from posebox.formats.prototxt import Message
from posebox.formats.weights import Shape, Weights
from posebox.parallel import thread_map


def to_numpy(tensor: Tensor) -> np.ndarray:
    """A float32 copy in Caffe's order."""
    return tensor.detach().to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format).numpy()


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy on a device, in the layout that the layers want."""
    layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
    source = torch.from_numpy(np.require(array, np.float32, ["C", "W"]))
    return torch.empty(array.shape, device=device, memory_format=layout).copy_(source)


class TorchNetwork:
    """A net whose stage rules are already applied."""

    def __init__(
        self,
        net: Message,
        device: str | None = None,
        phase: str = "TEST",
        seed: tuple[int, ...] = (0,),
        team: Team = Team(),  # noqa: B008 (it is frozen)
    ) -> None:
        self.device, self.seed, self.team = torch.device(choose_device(device)), seed, team
        self._sources: dict[Layer, Source] = {}
        self.plan = Plan.of(net, phase, self._data_shapes)
        nodes = self.plan.nodes
        self.inputs = [top for node in nodes if node.layer.type == "Input" for top in node.layer.tops]
        self.outputs, self.blob_shapes = self.plan.outputs, self.plan.shapes
        self._by_layer = {node.layer: node for node in nodes}  # a reshaped plan has other nodes
        self._learnable = {node.layer.name: node for node in nodes if node.params}
        self.param_shapes = {
            name: [shape for shape, _ in n.sizes.params] for name, n in self._learnable.items()
        }
        self._tensors: dict[Param, Tensor] = {}  # filled on first use, since weights usually come first
        self._folded: Folded = {}
        self._programs = lru_cache(256)(self._compile)
        self._generator = torch.Generator(self.device)
        self.seek(0)

    def _data_shapes(self, layer: Layer) -> Sequence[Shape]:
        if layer not in self._sources:
            self._sources[layer] = open_source(layer, (*self.seed, 1, len(self._sources)))
        rows, processes = self._sources[layer].batch_size, self.team.size
        layer.require(
            rows % processes == 0, f"its batch of {rows} does not divide among {processes} processes"
        )
        return [(rows // processes, *shape[1:]) for shape in self._sources[layer].shapes]

    def tensor(self, param: Param) -> Tensor:
        """A parameter's values."""
        if param not in self._tensors:
            rng = np.random.default_rng([*self.seed, 0, self.plan.params.index(param)])
            self._tensors[param] = to_tensor(fill(param, rng), self.device)
        return self._tensors[param]

    def _weights_of(self, node: Node) -> list[Tensor]:
        own = self._by_layer[node.layer]
        tensors = zip(map(self.tensor, own.params), own.sizes.params, strict=True)
        return [tensor if tensor.shape == shape else tensor.reshape(shape) for tensor, (shape, _) in tensors]

    def share_weights(self, other: "TorchNetwork") -> None:
        """Use another net's parameters, for the layers of the same name."""
        for name, node in self._learnable.items():
            if name in other._learnable:
                node.layer.require(
                    self.param_shapes[name] == other.param_shapes[name], "its shape differs in training"
                )
                self._tensors |= zip(
                    node.params, map(other.tensor, other._learnable[name].params), strict=True
                )
        self._folded.clear()

    def get_weights(self) -> Weights:
        return {name: [*map(to_numpy, self._weights_of(node))] for name, node in self._learnable.items()}

    def set_weights(self, weights: Weights) -> None:
        for name, arrays in weights.items():
            for param, array in zip(self._learnable[name].params, arrays, strict=True):
                values = to_tensor(array.reshape(param.shape), self.device)
                self._tensors.setdefault(param, values).detach().copy_(values)
        self._folded.clear()

    def _load(self, number: int) -> dict[str, Tensor]:
        blobs: dict[str, Tensor] = {}
        for layer, source in self._sources.items():
            arrays = source.batch(number, self.team.share(source.batch_size))
            tensors = [torch.from_numpy(array) for array in arrays]
            blobs |= zip(
                layer.tops,
                [t.pin_memory() for t in tensors] if self.device.type == "cuda" else tensors,
                strict=True,
            )
        return blobs

    def seek(self, number: int) -> None:
        """Make the next pass the `number`th of the run, in its data and its random draws."""
        self._pass = number
        self._batches: Iterator[dict[str, Tensor]] = thread_map(self._load, count(number))

    def next_batch(self) -> dict[str, Tensor]:
        """What the data layers give next. Bytes cross to the device, and become floats there."""
        loaded = next(self._batches) if self._sources else {}
        blobs = {name: in_layout(t.to(self.device, non_blocking=True)).float() for name, t in loaded.items()}
        for layer, source in self._sources.items():
            if means := list(source.transform.mean_value):
                blobs[layer.tops[0]] -= torch.tensor(means, device=self.device)[:, None, None]
            if source.transform.scale != 1:
                blobs[layer.tops[0]] *= source.transform.scale
        return blobs

    def _compile(self, inputs: tuple[tuple[str, Shape], ...], keep: tuple[str, ...], fold: bool) -> Program:
        return Program(self.plan.reshaped(dict(inputs)), keep, self._weights_of, fold, self._folded)

    def run(self, arrays: Mapping[str, np.ndarray], blobs: Sequence[str]) -> tuple[list[Tensor], Tensor]:
        """One pass: the named blobs and the loss. An input that is not given is zero, as in Caffe."""
        inputs = {name: to_tensor(array, self.device) for name, array in arrays.items()}
        zeros = {
            n: torch.zeros(self.blob_shapes[n], device=self.device) for n in self.inputs if n not in inputs
        }
        program = self._programs(
            tuple((n, tuple(t.shape)) for n, t in inputs.items()), tuple(blobs), not torch.is_grad_enabled()
        )
        self._generator.manual_seed(int(np.random.default_rng([*self.seed, 2, self._pass]).integers(2**63)))
        self._pass += 1
        return program.run({**zeros, **inputs, **self.next_batch()}, self.team, self._generator)

    @torch.no_grad()
    def forward(self, inputs: dict[str, np.ndarray], blobs: Sequence[str]) -> list[np.ndarray]:
        return [*map(to_numpy, self.run(inputs, blobs)[0])]

    def close(self) -> None:
        self.seek(0)  # dropping the iterator ends its threads
        self._programs.cache_clear()
        self._tensors.clear()
        self._folded.clear()
        self._sources.clear()
