"""A net on any engine."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Self

import numpy as np

from posebox.engines.interface import ONNX, Network
from posebox.engines.runtime import Runtime
from posebox.errors import PoseboxError, suggest
from posebox.extras import missing
from posebox.formats import netspec
from posebox.formats.prototxt import Message
from posebox.formats.upgrade import read_net
from posebox.formats.weights import Weights, fit_weights, read_weights


class Net:
    """A Caffe net in the TEST phase, with the layers that `stages` selects.

    Args:
        prototxt: the net's file.
        weights: a caffemodel, or each layer's arrays. They are matched by layer name, as in Caffe, and
            `fresh` lists the layers that they did not reach.
        engine: "caffe", "torch" or "onnx". By default it is torch, or onnx where PyTorch is not installed.
        stages: the stages that are on.
        device: "cpu", "cuda" or "cuda:1". By default it is the best that works.

    Example:
        >>> net = Net("model/net.prototxt", "model/weights.caffemodel", "onnx")
        >>> heads = net.forward(image=np.zeros((1, 3, 160, 160)))
    """

    def __init__(
        self,
        prototxt: str | Path | Message,
        weights: str | Path | Weights | None = None,
        engine: str | Runtime | None = None,
        stages: Sequence[str] = (),
        device: str | None = None,
    ) -> None:
        if not isinstance(engine, Runtime):
            engine = Runtime(engine or (ONNX if missing("torch") else "torch"), device)
        net = prototxt if isinstance(prototxt, Message) else read_net(Path(prototxt))
        self._file = net.file
        # The onnx engine takes several calls at once, and the others one at a time.
        self._lock: AbstractContextManager = nullcontext() if engine.engine == ONNX else threading.Lock()
        selected = netspec.select(net, "TEST", [stages] if isinstance(stages, str) else stages)

        def fitted() -> Weights:
            if isinstance(weights, str | Path):
                return fit_weights(read_weights(Path(weights), net), self.param_shapes, weights)
            source = f"the weights for {net.file}"
            return {} if weights is None else fit_weights(weights, self.param_shapes, source)

        self._network: Network
        self.fresh: list[str] = []
        if engine.ranges and engine.fingerprint and isinstance(weights, Path):  # so they are known to fit
            from posebox.engines.onnx.calibrated import CalibratedNetwork

            self._network = CalibratedNetwork(selected, engine.ranges, engine.fingerprint, fitted)
            self.param_shapes = self._network.param_shapes
        else:
            self._network = engine.open(selected)
            self.param_shapes = self._network.param_shapes
            arrays = fitted()
            self._network.set_weights(arrays)
            self.fresh = [name for name in self.param_shapes if name not in arrays]
        self.inputs = self._network.inputs
        self.outputs = self._network.outputs
        self.blob_shapes = self._network.blob_shapes

    def require_weights(self) -> Self:
        """Fail unless the weights reached every layer."""
        if self.fresh:
            raise PoseboxError(f"{self._file}: the weights have no layer named {', '.join(self.fresh)}")
        return self

    def forward(self, blobs: Sequence[str] | None = None, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Reshape to the inputs and run. Gives the net's outputs, or the named blobs."""
        if set(inputs) != set(self.inputs):
            raise PoseboxError(f"{self._file}: the net's inputs are {self.inputs}, not {list(inputs)}")
        names = self.outputs if blobs is None else blobs
        for name in set(names) - set(self.blob_shapes):
            raise PoseboxError(f"{self._file}: there is no blob '{name}'.{suggest(name, self.blob_shapes)}")
        arrays = {name: np.asarray(array, np.float32) for name, array in inputs.items()}
        with self._lock:
            return dict(zip(names, self._network.forward(arrays, names), strict=True))

    @property
    def params(self) -> Weights:
        """A copy of each layer's arrays. To change them, make a new Net from the edited copy."""
        with self._lock:
            return self._network.get_weights()

    def close(self) -> None:
        """Release the net now, rather than when it is collected."""
        self._network.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
