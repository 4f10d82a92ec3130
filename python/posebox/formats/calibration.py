"""int8.json: what a model needs to run in 8-bit integers. It is no part of the model's fingerprint."""

from pathlib import Path

from msgspec import Struct, to_builtins

from posebox.formats.files import digest_files, read_record, write_record
from posebox.formats.model import NET, weights_file
from posebox.settings import load_settings

CALIBRATION = "int8.json"
MAX_LOSS = 0.3  # int8 is a model's default only if no held-out score falls by this many points
CALIBRATION_SAMPLES = 48  # of the training data
LEAST_HELD_OUT = 100  # with fewer samples than this there is no check
Ranges = dict[str, tuple[float, float]]  # the low and high end of each value in a net's ONNX graph


class Check(Struct, frozen=True):
    """A model's scores in both precisions, in percent, on data that it was not trained on."""

    data: str
    samples: int
    float32: dict[str, float]
    int8: dict[str, float]

    def passed(self) -> bool:
        """Whether int8 is good enough to be the default."""
        return all(score - self.int8[name] < MAX_LOSS for name, score in self.float32.items())


class Calibration(Struct, frozen=True, kw_only=True):
    """The ranges of one net with one set of weights, whose fingerprint is `net`."""

    net: str
    early_exit: bool = False  # see Runtime
    check: Check | None = None
    ranges: Ranges


def _digest_net(folder: Path) -> str:
    return digest_files([folder / NET, weights_file(folder)])


def write_calibration(
    folder: Path, ranges: Ranges, check: Check | None = None, early_exit: bool = False
) -> None:
    """Keep the ranges with the model in a folder."""
    calibration = Calibration(net=_digest_net(folder), early_exit=early_exit, check=check, ranges=ranges)
    write_record(folder / CALIBRATION, to_builtins(calibration))


def read_calibration(folder: Path) -> Calibration | None:
    """That of the model in a folder; None if it has none, or if its net or weights have changed since."""
    path = folder / CALIBRATION
    if not path.exists():
        return None
    calibration = load_settings(Calibration, read_record(path, "a calibration"), path, "field")
    return calibration if calibration.net == _digest_net(folder) else None
