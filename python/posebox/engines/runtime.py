"""How a trained model's nets are run: on which engine and device, and in which precision."""

from dataclasses import dataclass, field
from pathlib import Path

from posebox.engines.devices import CPU, check_device, choose_device, gpu_count
from posebox.engines.interface import ONNX, Network, check_engine, load_engine
from posebox.errors import PoseboxError
from posebox.formats.calibration import CALIBRATION, Ranges, read_calibration
from posebox.formats.prototxt import Message

FLOAT32, INT8 = PRECISIONS = ("float32", "int8")


@dataclass(frozen=True)
class Runtime:
    """With `ranges`, the onnx engine computes in int8. No device means the best one that works."""

    engine: str
    device: str | None = None
    ranges: Ranges | None = field(default=None, repr=False)
    early_exit: bool = False  # whether a pose model, in int8, ends its search at the first sure pose
    fingerprint: str = (
        ""  # that of the files which the ranges were measured on, if they are still as they were
    )

    @property
    def precision(self) -> str:
        """Either "float32" or "int8"."""
        return INT8 if self.ranges else FLOAT32

    def open(self, net: Message) -> Network:
        """Build a net whose stage rules are already applied."""
        if self.ranges:
            from posebox.engines.onnx.network import OnnxNetwork

            return OnnxNetwork(net, CPU, self.ranges)
        return load_engine(self.engine).open_network(net, self.device)


def _fastest_engine(device: str | None) -> str:
    """torch where it has a GPU to use, and else onnx."""
    return "torch" if device != CPU and gpu_count() and choose_device(device) != CPU else ONNX


def _onnx_takes_gpu(device: str | None) -> bool:
    from posebox.engines.onnx.sessions import has_cuda

    return has_cuda() if device is None else device != CPU


def _int8_runtime(folder: Path, engine: str | None, device: str | None) -> Runtime:
    if engine not in (None, ONNX) or device not in (None, CPU):
        raise PoseboxError("int8 runs only on the onnx engine, and only on the CPU")
    calibration = read_calibration(folder)
    if calibration is None or not calibration.ranges:
        raise PoseboxError(
            f"{folder}: it runs in float32 only: it has no {CALIBRATION} for its present net and weights"
        )
    return Runtime(ONNX, CPU, calibration.ranges, calibration.early_exit, calibration.net)


def choose_runtime(
    folder: Path, engine: str | Runtime | None = None, device: str | None = None, precision: str | None = None
) -> Runtime:
    """Fill in what the user left open, for the model in a folder."""
    if isinstance(engine, Runtime):
        return engine
    check_device(device)
    if precision not in (None, *PRECISIONS):
        raise PoseboxError(f"there is no precision '{precision}'; choose from {', '.join(PRECISIONS)}")
    if engine:
        check_engine(engine)
    if precision == INT8:
        return _int8_runtime(folder, engine, device)
    engine = engine or _fastest_engine(device)
    if precision is None and engine == ONNX and not _onnx_takes_gpu(device):
        calibration = read_calibration(folder)
        if calibration and calibration.check and calibration.check.passed():
            return Runtime(ONNX, CPU, calibration.ranges, calibration.early_exit, calibration.net)
    return Runtime(engine, device)
