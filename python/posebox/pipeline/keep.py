"""When only the code has changed since a net was trained: saying so, and keeping that net if asked."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from posebox.engines.training import LOG
from posebox.errors import PoseboxError, some_of
from posebox.formats import netspec
from posebox.formats.files import locked, read_record
from posebox.formats.prototxt import read_prototxt
from posebox.formats.recipe import Recipe, describe_layers
from posebox.formats.results import Training
from posebox.pipeline.inputs import CENTRES
from posebox.pipeline.price import steps_taken
from posebox.pipeline.run import GivenModel, training_of
from posebox.pipeline.step import BEGUN, RECORD, Facts, Step
from posebox.progress import log
from posebox.report.changes import list_training_changes

KEPT = "kept"  # a file of this name marks snapshots that earlier code made
CHEAP = 600  # seconds of training that are spent again without asking
# The settings that decide a net, besides its prototxt and solver.
_DECIDING = (
    "weights", "posebox_weights", "data", "skeleton", "augmentation", "types", "patches", "crops", "frame",
    "poses", "posebox", "jitter", "split", "resize",
)  # fmt: skip


@dataclass(frozen=True)
class EarlierNet:
    """A folder of snapshots, of the same net, solver and inputs as a step that is still to run."""

    folder: Path
    changes: str
    steps: int
    seconds: float


def _history(folder: Path) -> Facts:
    """What a net's folder says that it was made from. Those of the first release do not say."""
    record = next((path for path in (folder / RECORD, folder / BEGUN) if path.exists()), None)
    return {"inputs": {}, "code": {}, "reads": {}} | (
        read_record(record, "a step's record") if record else {}
    )


def _ran_alike(folder: Path, step: Step) -> bool:
    """Whether the net and solver that ran in a folder compute what the step's would."""
    recipe: Recipe = step.inputs["recipe"]
    solver = read_prototxt(folder / "solver.prototxt")
    stages = tuple(solver.child("train_state").all("stage"))
    net = netspec.select(read_prototxt(folder / "net.prototxt"), "TRAIN", stages)
    ran = Recipe(
        solver.copy(without=("train_state", "test_state", "snapshot_after_train")), net, (), 0, recipe.outputs
    )
    return (
        solver.get("random_seed") == step.inputs["seed"]
        and ran.schedule_text == recipe.schedule_text
        and describe_layers(ran.train) == describe_layers(recipe.train)
    )


def _may_be_alike(folder: Path, step: Step, settings: Facts) -> bool:
    """Of a net from the first release, only the settings of the experiment's current model can be checked."""
    if not (folder / RECORD).exists():
        return True
    model = step.home / "model"
    if folder.resolve() != (step.home / step.name).resolve():
        return False
    then = training_of(GivenModel(model)).settings if model.exists() else {}
    deciding = [
        Training(settings={name: each.get(name) for name in _DECIDING if name in then})
        for each in (then, settings)
    ]
    return not list_training_changes(*deciding)


def find_earlier(step: Step, settings: Facts) -> EarlierNet | None:
    """Among the experiment's own nets, the current one if it qualifies, and else the furthest on."""
    now = step.history()
    found = []
    for folder in sorted((step.home / "runs").glob("net-*")):
        steps, seconds = steps_taken(folder)
        then = _history(folder)
        same_inputs = all(then["inputs"].get(name, value) == value for name, value in now["inputs"].items())
        if folder == step.folder or not steps or not same_inputs or not _ran_alike(folder, step):
            continue
        changed = {name.partition(":")[2] for name, _ in now["code"].items() ^ then["code"].items()}
        changes = f"its code has changed in {some_of(sorted(changed))}"
        if not then["code"]:
            if not _may_be_alike(folder, step, settings):
                continue
            changes = "an earlier release trained it, which did not record its code and settings in full"
        found.append(EarlierNet(folder, changes, steps, seconds))
    current = (step.home / step.name).resolve()
    return max(found, key=lambda net: (net.folder.resolve() == current, net.steps), default=None)


def _earlier_types(folder: Path, step: Step) -> Path:
    """The first release left a pose net's types in shared/, and not beside its snapshots."""
    shared = step.inputs["types"].shared_in
    reads = _history(folder)["reads"]
    sources = netspec.layers_of(read_prototxt(folder / "net.prototxt"), "Data")
    if sources:
        reads = _history(shared / Path(sources[0].child("data_param").get("source")).parent.name)["reads"]
    types = shared / reads["types"] if "types" in reads else step.home / "types"
    return next((each for each in (folder / CENTRES, types / CENTRES) if each.exists()), folder / CENTRES)


def adopt(earlier: EarlierNet, step: Step) -> None:
    """Copy its last snapshot into the step's folder, which is then finished or carries on from there."""
    source = earlier.folder
    with locked(step.folder / ".lock"):
        if step.done or steps_taken(step.folder)[0]:
            return
        log.info("Keeping the %s steps in %s", f"{earlier.steps:,}", source)
        if step.inputs["types"]:
            shutil.copyfile(_earlier_types(source, step), step.folder / CENTRES)
        (step.folder / KEPT).touch()
        reports = [LOG, "metrics.csv", "loss.png", "net.prototxt", "solver.prototxt", "snapshots.json"]
        for file in (*source.glob(f"snapshot_iter_{earlier.steps}.*"), *map(source.joinpath, reports)):
            if file.exists():
                shutil.copyfile(file, step.folder / file.name)
        if (source / RECORD).exists():
            step.finish(_history(source)["facts"])


def _say_what_changed(step: Step, planned: Training, cause: str) -> None:
    model = step.home / "model"
    if model.exists():
        changes = list_training_changes(training_of(GivenModel(model)), planned) or [cause]
        log.info("%s trains again: %s.", step.home, "; ".join(changes))
        log.info("Its finished model stays, and is scored by MODEL=%s", step.home / model.readlink())


def settle_earlier(step: Step, planned: Training, keep: str | None, command: str) -> None:
    """Before a net trains from its start. If it was trained before, this stops until KEEP has decided."""
    if steps_taken(step.folder)[0]:
        return
    earlier = find_earlier(step, planned.settings)
    if earlier and keep == "yes":
        adopt(earlier, step)
    elif earlier and keep is None and earlier.seconds >= CHEAP:
        raise PoseboxError(
            f"{earlier.folder} holds {earlier.steps:,} steps of this net, which took "
            f"{earlier.seconds / 3600:.1f} hours, but {earlier.changes}. Choose one:\n"
            f"    {command} KEEP=yes    carries on from them, and the result says so\n"
            f"    {command} KEEP=no     trains from the start, and leaves them where they are"
        )
    else:
        cause = (
            f"{earlier.changes} (KEEP=yes would keep its net)"
            if earlier
            else "its data or engine has changed"
        )
        _say_what_changed(step, planned, cause)
