"""A net's parameters and data on a device, and its forward pass."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from posebox.engines.analysis.layer import Layer
from posebox.engines.analysis.plan import Node, Param, Plan
from posebox.engines.data_layers import DataReader, open_reader
from posebox.engines.devices import choose_device
from posebox.engines.feeding import Arrays, made_ahead
from posebox.engines.fillers import fill
from posebox.engines.pytorch.device import explaining_full_gpu, to_numpy, to_tensor, upload
from posebox.engines.pytorch.processes import Processes
from posebox.engines.pytorch.program import Folded, Program
from posebox.formats.prototxt import Message
from posebox.formats.weights import Shape, Weights

# What a random stream is for. It follows the net's seed, so that no two streams are alike.
_WEIGHTS = 0
_DATA = 1
_DROPOUT = 2


class TorchNetwork:
    """A net whose stage rules are already applied."""

    @explaining_full_gpu()
    def __init__(
        self,
        net: Message,
        device: str | None = None,
        phase: str = "TEST",
        seed: tuple[int, ...] = (0,),
        processes: Processes = Processes(),  # noqa: B008 (it is frozen)
    ) -> None:
        self.device = torch.device(choose_device(device))
        self.seed = seed
        self._feeds_gpu = phase == "TRAIN" and self.device.type == "cuda"
        self.processes = processes
        self._readers: dict[Layer, DataReader] = {}
        self.plan = Plan.of(net, phase, self._data_shapes)
        self.inputs = self.plan.inputs
        self.outputs = self.plan.outputs
        self.blob_shapes = self.plan.shapes
        self.param_shapes = self.plan.param_shapes
        self._by_layer = {node.layer: node for node in self.plan.nodes}  # a reshaped plan has other nodes
        self._learnable = self.plan.learnable
        self._means = {
            layer: to_tensor(np.array(reader.transform.mean_value)[:, None, None], self.device)
            for layer, reader in self._readers.items()
            if reader.transform.mean_value
        }
        self._tensors: dict[Param, Tensor] = {}  # filled on first use, since weights usually come first
        self._folded: Folded = {}
        self._programs = lru_cache(256)(self._compile)
        self.generator = torch.Generator(self.device)
        self.seek(0)

    def _data_shapes(self, layer: Layer) -> Sequence[Shape]:
        if layer not in self._readers:
            self._readers[layer] = open_reader(layer, (*self.seed, _DATA, len(self._readers)))
        rows = self._readers[layer].batch_size
        processes = self.processes.count
        layer.require(
            rows % processes == 0, f"its batch of {rows} does not divide among {processes} processes"
        )
        return [(rows // processes, *shape[1:]) for shape in self._readers[layer].shapes]

    def _store(self, param: Param, array: np.ndarray) -> None:
        """Set a parameter's values. Its tensor stays the same one, since a solver may hold it."""
        values = to_tensor(array.reshape(param.shape), self.device)
        if param in self._tensors:
            self._tensors[param].detach().copy_(values)
        else:
            self._tensors[param] = nn.Parameter(values, requires_grad=False)

    def tensor(self, param: Param) -> Tensor:
        """A parameter's values."""
        if param not in self._tensors:
            rng = np.random.default_rng([*self.seed, _WEIGHTS, self.plan.params.index(param)])
            self._store(param, fill(param, rng))
        return self._tensors[param]

    def _weights_of(self, node: Node) -> list[Tensor]:
        if not node.params:
            return []
        own = self._by_layer[node.layer]
        tensors = zip(map(self.tensor, own.params), own.sizes.params, strict=True)
        return [tensor if tensor.shape == shape else tensor.reshape(shape) for tensor, (shape, _) in tensors]

    def share_weights(self, other: "TorchNetwork") -> None:
        """Use another net's parameters, for the layers of the same name."""
        for name, node in self._learnable.items():
            if name in other._learnable:
                fits = self.param_shapes[name] == other.param_shapes[name]
                node.layer.require(fits, "its shape differs in training")
                for ours, theirs in zip(node.params, other._learnable[name].params, strict=True):
                    self._tensors[ours] = other.tensor(theirs)
        self._folded.clear()

    @explaining_full_gpu()
    def get_weights(self) -> Weights:
        return {name: [*map(to_numpy, self._weights_of(node))] for name, node in self._learnable.items()}

    @explaining_full_gpu()
    def set_weights(self, weights: Weights) -> None:
        for name, arrays in weights.items():
            for param, array in zip(self._learnable[name].params, arrays, strict=True):
                self._store(param, array)
        self._folded.clear()

    def _load(self, number: int) -> Arrays:
        blobs: Arrays = {}
        for layer, reader in self._readers.items():
            arrays = reader.batch(number, self.processes.share(reader.batch_size))
            blobs.update(zip(layer.tops, arrays, strict=True))
        return blobs

    def seek(self, number: int) -> None:
        """Make the next pass the `number`th of the run, in its data and its random draws."""
        self._pass = number
        self._batches = made_ahead(self._load, number, self._feeds_gpu)

    def next_batch(self) -> dict[str, Tensor]:
        """What the data layers give next. Means and scales are applied on the device."""
        loaded = next(self._batches) if self._readers else {}
        blobs = {name: upload(array, self.device) for name, array in loaded.items()}
        for layer, reader in self._readers.items():
            if layer in self._means:
                blobs[layer.tops[0]] -= self._means[layer]
            if reader.transform.scale != 1:
                blobs[layer.tops[0]] *= reader.transform.scale
        return blobs

    def _compile(self, inputs: tuple[tuple[str, Shape], ...], keep: tuple[str, ...], fold: bool) -> Program:
        return Program(self.plan.reshaped(dict(inputs)), keep, self._weights_of, fold, self._folded)

    def begin_pass(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        """All that the next pass reads, on the device. An input that is not given is zero, as in Caffe."""
        inputs = {name: upload(array, self.device) for name, array in arrays.items()}
        for name in self.inputs:
            if name not in inputs:
                inputs[name] = torch.zeros(self.blob_shapes[name], device=self.device)
        draws = np.random.default_rng([*self.seed, _DROPOUT, self._pass])
        self.generator.manual_seed(int(draws.integers(2**63)))
        self._pass += 1
        return inputs | self.next_batch()

    def compute(self, inputs: Mapping[str, Tensor], blobs: Sequence[str]) -> tuple[list[Tensor], Tensor]:
        """The named blobs and the loss, from what `begin_pass` gave. It needs nothing more of the host."""
        shapes = tuple((name, tuple(inputs[name].shape)) for name in self.inputs)
        program = self._programs(shapes, tuple(blobs), not torch.is_grad_enabled())
        return program.run(inputs, self.processes, self.generator)

    def run(self, arrays: Mapping[str, np.ndarray], blobs: Sequence[str]) -> tuple[list[Tensor], Tensor]:
        """One whole pass."""
        return self.compute(self.begin_pass(arrays), blobs)

    @torch.no_grad()
    @explaining_full_gpu()
    def forward(self, inputs: dict[str, np.ndarray], blobs: Sequence[str]) -> list[np.ndarray]:
        return [*map(to_numpy, self.run(inputs, blobs)[0])]

    def close(self) -> None:
        self.seek(0)  # dropping the iterator ends its workers
        self._programs.cache_clear()
        self._tensors.clear()
        self._folded.clear()
        self._readers.clear()
