"""Replaying a training pass as one CUDA graph.

Python takes longer to start a net's thousands of small kernels than a GPU takes to run them. A graph records
them once, and starts them all with one call.
"""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

Blobs = Mapping[str, Tensor]
Outcome = tuple[list[Tensor], Tensor]  # a pass's outputs, and its loss
WARM_UP = 3  # plain passes come first, in which CUDA's libraries choose their kernels and take their memory


class Replay:
    """Does what `learn` does: a forward and a backward pass, which leaves the gradients on `parameters`.

    Every call must find the gradients cleared. A call's outcome is overwritten by the next call.
    """

    def __init__(
        self, learn: Callable[[Blobs], Outcome], parameters: Sequence[Tensor], generator: torch.Generator
    ) -> None:
        self._learn = learn
        self._parameters = parameters
        self._generator = generator
        self._stream = torch.cuda.Stream(generator.device)
        self._shapes: dict[str, torch.Size] = {}
        self._passes = 0

    def forget(self) -> None:
        """Record anew, as is needed once the weights of a frozen layer have been replaced."""
        self._passes = 0

    def _warm_up(self, blobs: Blobs) -> Outcome:
        """A plain pass, on the stream that will be recorded."""
        usual = torch.cuda.current_stream()
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            outcome = self._learn(blobs)
        usual.wait_stream(self._stream)
        return outcome

    def _record(self, blobs: Blobs) -> None:
        self._inputs = {name: blob.clone() for name, blob in blobs.items()}
        self._graph = torch.cuda.CUDAGraph()
        self._graph.register_generator_state(self._generator)
        # A teacher's threads may go on using the GPU meanwhile.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._outcome = self._learn(self._inputs)
        self._gradients = [parameter.grad for parameter in self._parameters]

    def _replay(self, blobs: Blobs) -> Outcome:
        for name, blob in blobs.items():
            self._inputs[name].copy_(blob)
        self._graph.replay()
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient
        return self._outcome

    def __call__(self, blobs: Blobs) -> Outcome:
        shapes = {name: blob.shape for name, blob in blobs.items()}
        self._passes = self._passes + 1 if shapes == self._shapes else 1
        self._shapes = shapes
        with torch.cuda.device(self._generator.device):
            if self._passes <= WARM_UP:
                return self._warm_up(blobs)
            if self._passes == WARM_UP + 1:
                self._record(blobs)
            return self._replay(blobs)
