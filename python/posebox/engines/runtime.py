"""How a trained model's nets are run: on which engine and device, and in which precision."""

from dataclasses import dataclass, field
from pathlib import Path

from posebox.engines.interface import check_engine
from posebox.errors import PoseboxError
from posebox.formats.calibration import CALIBRATION, Ranges

FLOAT32, INT8 = PRECISIONS = ("float32", "int8")


@dataclass(frozen=True)
class Runtime:
    """With `ranges`, the onnx engine computes in int8. No device means the best one that works."""

    engine: str
    device: str | None = None
    ranges: Ranges | None = field(default=None, repr=False)

    @property
    def precision(self) -> str:
        """Either "float32" or "int8"."""
        return INT8 if self.ranges else FLOAT32


def choose_runtime(
    folder: Path, engine: str | None = None, device: str | None = None, precision: str | None = None
) -> Runtime:
    """Fill in what the user left open, for the model in a folder."""
    if precision not in (None, *PRECISIONS):
        raise PoseboxError(f"there is no precision '{precision}'; choose from {', '.join(PRECISIONS)}")
    engine = engine or "torch"
    check_engine(engine)
    if precision == INT8:
        raise PoseboxError(f"{folder}: it has no {CALIBRATION}, so it runs in float32 only")
    return Runtime(engine, device)
