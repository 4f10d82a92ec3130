"""result.json: the scores of one evaluation, with all that is needed to repeat them."""

from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins

from posebox.formats.files import read_record, write_record
from posebox.settings import load_settings

RESULT = "result.json"
# Tables of scores by their name. A cell is a figure, a curve, or in a table of tables a row.
Scores = dict[str, dict[str, Any]]


class Training(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a model was trained. Its model.json has the same record."""

    experiment: str = "model"
    caveat: str = ""  # why, if so, its training set was not the benchmark's
    notes: tuple[str, ...] = ()  # anything else that a reader of its scores should know
    engine: str = ""
    mixed_precision: bool = False
    iterations: int = 0
    full_iterations: int = 0
    batch: int = 0
    seconds: float = 0
    hardware: str = ""
    settings: dict[str, Any] = {}
    overrides: tuple[str, ...] = ()  # the settings that SET gave
    solver: str = ""  # as it ran
    layers: dict[str, str] = {}  # likewise, by name
    start: str = ""  # where the starting weights came from, with the hub's revision
    ssvm: dict[str, Any] = {}
    patches: dict[str, int] = {}
    epochs: float = 0
    batch_norm: str = ""
    pose_model: dict[str, Any] = {}
    people: str = ""


class Evaluation(Struct, frozen=True, omit_defaults=True):
    """How it was scored."""

    engine: str
    seed: int
    hardware: str
    seconds: dict[str, float]
    precision: str = "float32"
    code: dict[str, str] = {}  # a digest of the code that each step ran, by the step and the file


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A result has `scores`; or for the graph's ablations `ablations`; or for several nets `runs`."""

    set: str
    date: str
    partial: str  # why, if so, this is not a benchmark's score
    name: str = ""  # of its row, if that is not its experiment's
    shipped: bool = False  # whether the model is one that comes with the package
    model: str = ""  # the name of the folder of the step that packed the model, if one did
    protocol: str = ""
    images: int = 0
    queries: int = 0
    gallery: int = 0
    scores: Scores = {}
    seeds: tuple[int, ...] = ()  # if the scores are means, the seeds that they are over
    spread: Scores = {}  # and their standard deviations
    cmc: dict[str, list[float]] = {}
    ablations: dict[str, dict[str, float]] = {}
    runs: dict[str, "Result"] = {}
    losses: dict[str, float] = {}
    evaluation: Evaluation
    training: Training

    @property
    def kind(self) -> str:
        """Results can share a table only if this is the same."""
        form = "runs" if self.runs else "ablations" if self.ablations else ""
        return " ".join(filter(None, [self.set, self.protocol, form]))


def read_result(path: Path) -> Result:
    """Read a result file."""
    return load_settings(Result, read_record(path, "a result"), path, "field")


def write_result(path: Path, result: Result) -> None:
    """Write a result file."""
    write_record(path, to_builtins(result))
