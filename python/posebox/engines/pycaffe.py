"""The `caffe` engine: real BVLC pycaffe, in a process of its own."""

import os
import re
import socket
import subprocess
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from posebox.engines import caffe_worker
from posebox.engines.analysis.solver import train_net
from posebox.engines.caffe_install import caffe_command, own_caffe
from posebox.engines.devices import CPU, check_device, gpu_index
from posebox.engines.launch import world_size
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.database import Database
from posebox.formats.prototxt import Message, read_prototxt, write_prototxt
from posebox.formats.weights import Weights


@cache
def _has_gpu(*command: str) -> bool:
    """Whether this pycaffe can use a GPU. A build without one aborts when asked, so ask elsewhere."""
    if not own_caffe():
        return False
    probe = "import caffe; caffe.set_device(0)"
    return subprocess.run([*command, "-c", probe], capture_output=True).returncode == 0


def gpu_for(device: str | None) -> int | None:
    """The number of the GPU that Caffe is to use, or None for the CPU."""
    check_device(device)
    if device == CPU:
        return None
    if _has_gpu(*caffe_command()):
        return gpu_index(device) or 0
    if device is not None:
        raise PoseboxError(
            f"the device {device} cannot be used: this Caffe has no GPU. "
            "Use the torch engine, or set CAFFE_PYTHON to a Python whose pycaffe was built with CUDA."
        )
    return None


def explain_abort(log: str, status: int, net: Message, file: object) -> str:
    """One sentence for a dead worker, from the end of its log, pointing at the prototxt where it can."""
    layers = net.all("layer")
    syntax = re.search(r"Error parsing text-format caffe\.(\w+): (\d+):\d+: (.*)", log)
    fatal = re.search(r"^F\d{4} [^\]]*\] (.*)", log, re.MULTILINE)
    layer = None
    if syntax:
        cause = syntax[3]
        line = int(syntax[2]) - 1  # Caffe read our dump of the net, which has one top-level field a line
        if syntax[1] == "NetParameter" and line < len(net.fields) and net.fields[line].name == "layer":
            layer = net.fields[line].value
    elif fatal:
        cause = re.sub(r" \(known types: .*", "", fatal[1])
        built = re.findall(r"\] (?:Creating layer (.*)|Network initialization done)", log)
        layer = next((each for each in layers if built and each.get("name") == built[-1]), None)
    elif "Traceback (most recent call last)" in log:
        cause = log.strip().splitlines()[-1]
        if "No module named" in cause:
            file = own_caffe() or file
    else:
        cause = f"its process ended with status {status}" + (" (out of memory?)" if status == -9 else "")
    return f"{layer.place() if layer else f'{file}:'} Caffe stopped: {cause.strip()}"


def _stop(process: subprocess.Popen, *resources: Any) -> None:
    process.kill()
    process.wait()
    for resource in resources:
        resource.close()


class _Worker:
    """The parent's side of one worker process."""

    def __init__(
        self, request: str, path: Path, net: Message, file: object, log: IO[bytes], gpu: int | None
    ) -> None:
        command = caffe_command()
        self._net = net
        self._file = file
        self._log = log
        self._log_start = log.tell()
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*command, caffe_worker.__file__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "GLOG_logtostderr": "1", "GLOG_minloglevel": "0"},
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
        self._finalizer = weakref.finalize(
            self, _stop, self._process, self._process.stdin, self._channel, log
        )
        found, _ = self.call(request, path=str(path), gpu=gpu)
        self.inputs = found["inputs"]
        self.outputs = found["outputs"]
        self.blob_shapes = {name: tuple(shape) for name, shape in found["blobs"].items()}
        self.param_shapes = {name: list(map(tuple, shapes)) for name, shapes in found["params"].items()}

    def call(self, request: str, arrays: Sequence[np.ndarray] = (), **arguments: Any) -> tuple[Any, list]:
        """Make one request of the worker's Server."""
        if not self._finalizer.alive:
            raise PoseboxError(f"{self._file}: this net has been closed, or Caffe has stopped")
        try:
            caffe_worker.send(self._channel, [request, arguments], arrays)
            return caffe_worker.receive(self._channel)
        except (EOFError, ConnectionError):
            status = self._process.wait()
            self._log.seek(self._log_start)
            log = self._log.read().decode(errors="replace")
            self.close()
            raise PoseboxError(explain_abort(log, status, self._net, self._file)) from None
        except BaseException:  # interrupted mid-message: the next reply would be this one's
            self.close()
            raise

    def get_weights(self) -> Weights:
        arrays = iter(self.call("get_weights")[1])
        return {name: [next(arrays) for _ in shapes] for name, shapes in self.param_shapes.items()}

    def set_weights(self, weights: Weights) -> None:
        self.call("set_weights", [a for arrays in weights.values() for a in arrays], layers=list(weights))

    def close(self) -> None:
        self._finalizer()


class CaffeNetwork(_Worker):
    """A `caffe.Net`."""

    def __init__(self, net: Message, device: str | None = None) -> None:
        gpu = gpu_for(device)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "net.prototxt")
            write_prototxt(path, net)
            super().__init__("open_network", path, net, net.file, tempfile.TemporaryFile(), gpu)  # noqa: SIM115

    def forward(self, inputs: dict[str, np.ndarray], blobs: Sequence[str]) -> list[np.ndarray]:
        return self.call("forward", list(inputs.values()), inputs=list(inputs), blobs=list(blobs))[1]


class CaffeSolver(_Worker):
    """A `caffe.Solver`."""

    def __init__(self, path: Path, log: Path, mixed: bool = False, device: str | None = None) -> None:
        if mixed or world_size() > 1:
            raise PoseboxError(f"{path}: {'mixed precision' if mixed else 'torchrun'} needs ENGINE=torch")
        self._solver = read_prototxt(path)
        net = train_net(self._solver)
        gpu = gpu_for(device if self._solver.get("solver_mode") != "CPU" else device or CPU)
        super().__init__("open_solver", path, net, path, log.open("a+b"), gpu)

    def step(self, count: int, batches: Iterator[dict[str, np.ndarray]] | None = None) -> dict[str, float]:
        if batches is None:
            return self.call("step", inputs=[], count=count)[0]
        outputs: dict[str, float] = {}
        for batch in islice(batches, count):
            outputs, _ = self.call("step", list(batch.values()), inputs=list(batch), count=1)
        return outputs

    def restore(self, state: Path) -> None:
        """Caffe's state has no data position, so wind each LMDB on to within a batch of where it was."""
        batches = self.call("restore", path=str(state))[0] * self._solver.get("iter_size", 1)
        net = netspec.select(self._net, "TRAIN")
        for layer in netspec.layers_of(net, "Data"):
            param = layer.child("data_param")
            if param.get("backend") == "LMDB":
                size = param.get("batch_size")
                entries = len(Database.open(Path(param.get("source"))))
                self.call("skip_batches", layer=layer.get("name"), count=batches * size % entries // size)

    def snapshot(self) -> None:
        self.call("snapshot")

    def finish(self) -> None:
        self.call("finish")


open_network = CaffeNetwork
open_solver = CaffeSolver
