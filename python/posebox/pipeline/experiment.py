"""An experiment's TOML file: it names a solver, and holds the settings that are not Caffe's."""

import json
import os
import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from msgspec import Meta, convert, to_builtins

from posebox.errors import PoseboxError, reading, suggest
from posebox.formats.files import read_text
from posebox.formats.pretrained import names_trunk
from posebox.formats.prototxt import read_prototxt
from posebox.people.settings import Detection, Mosaics, SceneMix
from posebox.pose.body.settings import OwnLabels, SubjectMix, Variation
from posebox.pose.settings import Augmentation, Crops, Data, Frame, Patches, Search, Ssvm, Tree, Types
from posebox.progress import log
from posebox.reid.settings import Jitter, PoseBox, Poses, Split
from posebox.report import published
from posebox.settings import Settings, at_least, between, load_settings

Table = dict[str, Any]
# Settings that are paths relative to the experiment's file, and those that are relative to where one runs.
_RELATIVE = (
    "solver", "data.train", "data.test", "data.images", "poses.cpm_net", "poses.cpm_weights", "poses.file",
)  # fmt: skip
_ORIGINS = ("weights", "posebox_weights", "teacher", "poses.model")
_PRESENTATION = ("parent", "ablations", "extras", "weights_advice")  # these say nothing about the model
_MEASURED = ("hours", "snapshot_gb")  # files from the first release may have these estimates


class Experiment(Settings, frozen=True):
    """What every task has."""

    solver: str
    parent: str = ""  # the experiment whose scores are shown beside this one's
    stages: tuple[str, ...] = ()
    weights: str = ""  # "hub:NAME", a model or a caffemodel; without it the net starts from its fillers
    weights_advice: str = ""  # where to get that caffemodel, said when it is missing
    engine: str = ""  # without one: caffe, unless it cannot be had or would leave a GPU idle
    mixed_precision: bool = False  # train in bfloat16, if the engine is torch and the hardware has it
    epochs: Annotated[float, between(0, 1e6)] = 0  # if given, it decides the steps, in place of max_iter
    min_steps: Annotated[int, between(1, 2**31 - 1)] = 1  # the fewest steps that `epochs` may give
    schedule: Annotated[float, at_least(1e-6)] = 1  # a multiple of the steps
    seed: Annotated[int, between(0, 2**31 - 1)] = 0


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


class BodyExperiment(Experiment, frozen=True):
    """The first paper's graph, for a person in a box."""

    mix: SubjectMix = SubjectMix()
    data: OwnLabels = OwnLabels()
    variation: Variation = Variation()
    types: Types = Types()


class PeopleExperiment(Experiment, frozen=True):
    """The detector."""

    mix: SceneMix = SceneMix()
    mosaics: Mosaics = Mosaics()
    detection: Detection = Detection()


class ReidExperiment(Experiment, frozen=True):
    """The second paper."""

    posebox_weights: str = ""  # those of the PoseBox stream, if its trunk is not the image stream's
    teacher: str = ""  # a model whose descriptors the net learns to give, through its input `teacher`
    poses: Poses = Poses()
    posebox: PoseBox = PoseBox()
    jitter: Jitter = Jitter()
    split: Split = Split()
    resize: Annotated[int, Meta(ge=1)] = 256  # the side of the stored images, if the Data layer crops them
    descriptors: tuple[str, ...] = ("pie", "fc")  # the blobs that are scored; the first is the model's own
    relu: bool = True  # whether a descriptor's negative values are dropped
    flip: bool = False  # whether it is averaged with that of the mirror image
    extras: tuple[Literal["kissme", "multi-query", "re-ranking"], ...] = ()  # further rows to score
    ablations: tuple[str, ...] = ()  # the experiments that the ablations step sets beside this one
    paper_rows: tuple[str, ...] = ()  # the rows of the paper's Table 1 to print beside them


def _change(table: Table, settings: Sequence[str], change: Callable[[str], str]) -> None:
    """Rewrite some text settings in place, where the table has them."""
    for setting in settings:
        section, _, name = setting.rpartition(".")
        holder = table.get(section) if section else table
        if isinstance(holder, dict) and isinstance(holder.get(name), str) and holder[name]:
            holder[name] = change(holder[name])


def _from_here(folder: Path, text: str) -> str:
    """A path that starts from a folder, in the shortest form that works from where we are."""
    path = os.path.normpath(folder.resolve() / Path(text).expanduser())
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path


def _lay_over(base: Table, table: Table) -> Table:
    if isinstance(table.get("weights"), str) and not names_trunk(table["weights"]):
        base.pop("posebox_weights", None)  # a whole model, or no weights at all, goes for both streams
    for name, value in table.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(name), dict)
        base[name] = base[name] | value if both_tables else value
    return base


def _read_table(path: Path, packaged: Path, children: tuple[Path, ...] = ()) -> Table:
    """The file's settings laid over those of its `base`, with its paths relative to where we are."""
    if path.resolve() in children:
        raise PoseboxError(f"{path}: it is its own base")
    with reading(path, "an experiment", RuntimeError):  # for deep nesting, and for an unknown ~user
        table = tomllib.loads(read_text(path, "an experiment"))
        _change(table, _RELATIVE, partial(_from_here, path.parent))
    for name in _MEASURED:
        if table.pop(name, None) is not None:
            log.warning("warning: %s: `%s` is now measured, so delete its line", path, name)
    if "base" not in table:
        return table
    file = f"{table.pop('base')}.toml"
    places = [os.path.normpath(folder / file) for folder in (path.parent, packaged, packaged.parent)]
    found = next(filter(os.path.isfile, places), None)
    if found is None:
        raise PoseboxError(f"{path}: its base, {file}, is neither beside it nor among the package's")
    return _lay_over(_read_table(Path(found), packaged, (*children, path.resolve())), table)


def _read_override(kind: type[Experiment], text: str) -> Table:
    """One of SET's `key=value`. A shell eats quotes, so text and lists of text need none."""
    key, equals, written = text.partition("=")
    if not equals:
        raise PoseboxError(f"SET: '{text}' must be a setting and its value, as in types.count=13")
    section, _, name = key.rpartition(".")
    default = getattr(getattr(kind(solver=""), section, None) if section else kind(solver=""), name, None)
    try:
        value = tomllib.loads(f"value = {written}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        value = written
        if isinstance(default, tuple):
            value = [item.strip() for item in written.strip("[]").split(",") if item.strip()]
    if isinstance(default, tuple) and not isinstance(value, list):
        value = [value]
    table = {section: {name: value}} if section else {name: value}
    load_settings(kind, {"solver": ""} | table, "SET")
    return table


def _settle_seed(table: Table, path: Path) -> None:
    """A run has one seed, which its result records. A solver's random_seed is a way to state it."""
    solver = table.get("solver")
    if not isinstance(solver, str) or not os.path.isfile(solver):  # noqa: PTH113 (the text may be no path)
        return
    seed = read_prototxt(Path(solver)).get("random_seed", -1)
    if seed != -1 and table.setdefault("seed", seed) != seed:
        raise PoseboxError(
            f"{path}: its seed is {table['seed']}, and {solver} has random_seed {seed}; keep one"
        )


def read_experiment[Kind: Experiment](
    kind: type[Kind], path: Path, packaged: Path, overrides: Sequence[str] = ()
) -> Kind:
    """Read and check an experiment file. A base that is not beside it is looked for in `packaged`."""
    if not path.is_file():
        known = ", ".join(sorted(each.stem for each in path.parent.glob("*.toml"))) or "none"
        raise PoseboxError(f"{path}: no such experiment. Those beside it: {known}")
    table = _read_table(path, packaged)
    stated: Table = {}
    for text in overrides:
        stated = _lay_over(stated, _read_override(kind, text))
    table = _lay_over(table, stated)
    if "seed" not in stated:
        _settle_seed(table, path)
    experiment = load_settings(kind, table, path)
    for row in set(getattr(experiment, "paper_rows", ())) - set(published.TABLE_1):
        raise PoseboxError(
            f"{path}: the paper's Table 1 has no row '{row}'.{suggest(row, published.TABLE_1)}"
        )
    return experiment


def recorded_settings(experiment: Experiment) -> Table:
    """The settings as a model keeps them. A model is passed on, so its maker's folders are left out."""
    stated = convert(to_builtins(experiment), type(experiment))  # so that a default of 20 is 20.0 too
    table = {name: value for name, value in to_builtins(stated).items() if name not in _PRESENTATION}
    _change(table, _RELATIVE, lambda text: PurePath(text).name)
    _change(table, _ORIGINS, lambda text: PurePath(text).name if _is_far(text) else text)
    return table


def _is_far(text: str) -> bool:
    return PurePath(text).is_absolute() or text.startswith(("~", ".."))


def recorded_overrides(experiment: Experiment, overrides: Sequence[str]) -> tuple[str, ...]:
    """SET's `key=value` for each setting that a model keeps, with the value as it is kept."""
    table = recorded_settings(experiment)
    recorded = []
    for key in dict.fromkeys(text.partition("=")[0] for text in overrides):
        section, _, name = key.rpartition(".")
        value = table.get(section, table).get(name)
        if value is not None:
            recorded.append(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
    return tuple(recorded)
