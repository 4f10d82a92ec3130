"""An experiment's TOML file: it names a solver, and holds the settings that are not Caffe's."""

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta

from posebox.errors import PoseboxError, reading, suggest
from posebox.formats.files import read_text
from posebox.pose.settings import Augmentation, Crops, Data, Frame, Patches, Search, Ssvm, Tree, Types
from posebox.reid.settings import Box, Jitter, Poses, Split
from posebox.report import published
from posebox.settings import Settings, at_least, between, load_settings


class Experiment(Settings, frozen=True):
    """What both tasks have."""

    solver: str
    parent: str = ""  # the experiment whose scores are shown beside this one's
    stages: tuple[str, ...] = ()
    weights: str = ""  # "hub:NAME" or a caffemodel; without it the net starts from its fillers
    weights_advice: str = ""  # where to get that caffemodel, said when it is missing
    engine: str = ""  # without one: caffe, unless it cannot be had or would leave a GPU idle
    mixed_precision: bool = False  # train in bfloat16, if the engine is torch and the hardware has it
    schedule: Annotated[float, at_least(1e-6)] = 1  # a multiple of the solver's steps
    seed: Annotated[int, between(0, 2**31 - 1)] = 0
    # About how long the full schedule takes on two cores, on that engine.
    hours: Annotated[float, at_least(0)] = 0
    snapshot_gb: Annotated[float, at_least(0)] = 0  # about how much disk the snapshots take


class PoseExperiment(Experiment, frozen=True):
    """The first paper."""

    data: Data = Data()
    skeleton: Tree = Tree()
    augmentation: Augmentation = Augmentation()
    types: Types = Types()
    patches: Patches = Patches()
    crops: Crops = Crops()
    frame: Frame = Frame()
    ssvm: Ssvm = Ssvm()
    search: Search = Search()


class ReidExperiment(Experiment, frozen=True):
    """The second paper."""

    posebox_weights: str = ""  # those of the PoseBox stream, if its trunk is not the image stream's
    poses: Poses = Poses()
    posebox: Box = Box()
    jitter: Jitter = Jitter()
    split: Split = Split()
    # The side that images are resized to if the Data layer has a crop_size.
    resize: Annotated[int, Meta(ge=1)] = 256
    descriptors: tuple[str, ...] = ("pie", "fc")  # the blobs that are scored; the first is the model's own
    relu: bool = True  # whether a descriptor's negative values are dropped
    flip: bool = False  # whether it is averaged with that of the mirror image
    extras: tuple[Literal["kissme", "multi-query", "re-ranking"], ...] = ()  # further rows to score
    ablations: tuple[str, ...] = ()  # the experiments that the ablations stage sets beside this one
    paper_rows: tuple[str, ...] = ()  # the rows of the paper's Table 1 to print beside them


Kind = TypeVar("Kind", bound=Experiment)


def change_paths(table: dict[str, Any], change: Callable[[Path], str]) -> None:
    """Rewrite, in place, the settings that are paths relative to an experiment's file."""
    for holder, names in (
        (table, ["solver"]),
        (table.get("data"), ["train", "test", "images"]),
        (table.get("poses"), ["cpm_net", "cpm_weights", "file"]),
    ):
        for name in names:
            if isinstance(holder, dict) and isinstance(holder.get(name), str) and holder[name]:
                holder[name] = change(Path(holder[name]))


def _read_table(path: Path, packaged: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The file's settings laid over those of its `base`, with its paths relative to where we are."""
    if path.resolve() in children:
        raise PoseboxError(f"{path}: it is its own base")
    with reading(path, "an experiment", RuntimeError):  # for deep nesting, and for an unknown ~user
        table = tomllib.loads(read_text(path, "an experiment"))
        change_paths(table, lambda each: os.path.relpath(path.parent.resolve() / each.expanduser()))
    if "base" not in table:
        return table
    file = f"{table.pop('base')}.toml"
    found = next((each / file for each in (path.parent, packaged) if os.path.isfile(each / file)), None)  # noqa: PTH113
    if found is None:
        raise PoseboxError(f"{path}: its base, {file}, is neither beside it nor among the package's")
    base = _read_table(found, packaged, (*children, path.resolve()))
    for name, value in table.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(name), dict)
        base[name] = base[name] | value if both_tables else value
    return base


def read_experiment(kind: type[Kind], path: Path, packaged: Path) -> Kind:
    """Read and check an experiment file. A base that is not beside it is looked for in `packaged`."""
    if not path.is_file():
        known = ", ".join(sorted(each.stem for each in path.parent.glob("*.toml"))) or "none"
        raise PoseboxError(f"{path}: no such experiment. Those beside it: {known}")
    experiment = load_settings(kind, _read_table(path, packaged), path)
    for row in set(getattr(experiment, "paper_rows", ())) - set(published.TABLE_1):
        raise PoseboxError(
            f"{path}: the paper's Table 1 has no row '{row}'.{suggest(row, published.TABLE_1)}"
        )
    return experiment
