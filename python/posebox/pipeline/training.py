"""The step that trains a net, and the record of that training which a model keeps."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from posebox.engines.analysis.check import Checker
from posebox.engines.caffe_install import own_caffe
from posebox.engines.devices import gpu_name
from posebox.engines.feeding import Feed
from posebox.engines.launch import rank
from posebox.engines.machine import has_bfloat16
from posebox.engines.training import LOG, read_spans, train
from posebox.errors import PoseboxError, some_of
from posebox.formats import netspec
from posebox.formats.files import digest_content, read_text
from posebox.formats.model import find_model
from posebox.formats.prototxt import Message
from posebox.formats.recipe import Recipe, describe_layers
from posebox.formats.results import Training
from posebox.formats.training_log import loss_curve
from posebox.pipeline import price
from posebox.pipeline.experiment import recorded_overrides, recorded_settings
from posebox.pipeline.inputs import CENTRES, TrainingInput
from posebox.pipeline.keep import KEPT, settle_earlier
from posebox.pipeline.run import Run
from posebox.pipeline.step import Facts, Step
from posebox.pipeline.weights import INITIAL, starting_model
from posebox.progress import log
from posebox.report.curves import report_training

GPU_SNAPSHOTS = 12  # a GPU would spend longer on writing more than on the steps between them
_OUR_DATABASES = ("train_lmdb", "val_lmdb", "pixels_lmdb", "confidence_lmdb")


def _listed(path: str) -> list[str]:
    return [line.strip() for line in read_text(Path(path), "a list").splitlines() if line.strip()]


def _files_of(layer: Message) -> Iterator[str]:
    """Those that a layer reads, but for the LMDBs that a step writes."""
    for name in ("data_param", "image_data_param", "hdf5_data_param", "window_data_param", "transform_param"):
        param = layer.child(name)
        yield from (
            file for file in param.all("source") + param.all("mean_file") if file not in _OUR_DATABASES
        )
    images = layer.child("image_data_param")
    for source in images.all("source"):
        yield from (images.get("root_folder", "") + line.rsplit(None, 1)[0] for line in _listed(source))
    for source in layer.child("hdf5_data_param").all("source"):
        yield from _listed(source)
    for module in layer.child("python_param").all("module"):
        files = (Path(folder, *module.split(".")).with_suffix(".py") for folder in (".", *sys.path))
        yield from (str(file) for file in files if file.is_file())


def check_net(run: Run, recipe: Recipe, loaded: Iterable[str] = ()) -> list[str]:
    """Fail on a fault in the solver or the net. Gives the warnings, for layers that are not `loaded`."""
    checker = Checker(
        recipe.net,
        recipe.stages,
        run.engine,
        fork=bool(own_caffe()),
        loaded=list(loaded),
        keep=recipe.outputs,
    )
    checker.check_solver(recipe.solver)
    checker.check_all()
    learning = {layer.get("name") for layer in netspec.prune(recipe.train)[0].all("layer")}
    idle = [
        layer.get("name")
        for kind in ("Convolution", "InnerProduct")
        for layer in netspec.layers_of(recipe.deploy, kind)
        if layer.get("name") not in learning and layer.child("param").get("name") is None
    ]
    if idle:
        raise PoseboxError(
            f"{run.file}: the model would read {', '.join(recipe.outputs)} through layers "
            f"that no loss trains: {some_of(idle)}. Check the descriptors against the stages."
        )
    return list(checker.warnings)


def _warn_of(run: Run, recipe: Recipe, initial: Step | None) -> None:
    for warning in check_net(run, recipe, initial.facts["copied"] if initial else ()):
        log.warning("warning: %s", warning)
    if recipe.dropped:
        log.info("%s", netspec.describe_dropped(recipe.dropped))


def _hold_types(folder: Path, types: Step) -> None:
    """The net's labels are these types, so they stay with it."""
    own = folder / CENTRES
    if own.exists() and own.read_bytes() != (types.folder / CENTRES).read_bytes():
        raise PoseboxError(
            f"{folder}: its snapshots learnt other types than are learnt now; remove it to begin again"
        )
    shutil.copyfile(types.folder / CENTRES, own.with_suffix(".partial"))
    own.with_suffix(".partial").replace(own)


def _train_net(
    folder: Path,
    recipe: Recipe,
    databases: Step | None,
    sampler: Callable[[], Callable] | None,
    finisher: Callable[[str | None], Callable] | None,
    initial: Step | None,
    types: Step | None,
    other_files: list[Path],
    engine: str,
    mixed: bool,
    seed: int,
    device: str | None,
    deadline: float | None,
    before: Callable[[], None],
    on_snapshot: Callable[[Path], None],
) -> Facts:
    """`other_files` are read by the net's own layers, and are here to be part of the step's name."""
    before()
    if types and not rank():
        _hold_types(folder, types)
    mixed = mixed and has_bfloat16(device)
    log.info("Training on %s in %s", engine, "mixed precision" if mixed else "float32")
    snapshots = GPU_SNAPSHOTS if gpu_name(device) else None
    solver = recipe.resolve(folder, databases.folder if databases else folder, seed, snapshots)
    finish = finisher(device) if finisher else None
    feed = Feed(sampler(), recipe.batch, finish) if sampler else None
    start = initial.folder / INITIAL if initial else None
    weights, seconds = train(
        solver, engine, start, mixed, partial(on_snapshot, folder / LOG), feed, device, deadline
    )
    spans = read_spans(solver)
    notes = [
        f"it ran {span.steps:,} steps (precision: {span.precision}; hardware: {span.hardware})"
        for span in spans
    ]
    return {
        "weights": weights.name,
        "engine": engine,
        "mixed_precision": any(span.precision == "mixed" for span in spans),
        "iterations": recipe.iterations,
        "batch": recipe.batch,
        "seconds": round(seconds, 1),
        "hardware": "; ".join(dict.fromkeys(span.hardware for span in spans)),
        "notes": notes if len(spans) > 1 else [],
        "start": initial.facts["start"] if initial else "",
    }


def _prepare(run: Run, source: TrainingInput, net: Step, command: str) -> None:
    check_net(run, source.recipe)
    settle_earlier(net, planned_training(run, source, ""), run.request.keep, command)


def net_step(run: Run, source: TrainingInput, initial: Step | None, types: Step | None = None) -> Step:
    """Trains from the last snapshot, or else from the `initial` weights."""
    recipe = source.recipe
    request = run.request
    files = [Path(file) for net in recipe.nets for layer in net.all("layer") for file in _files_of(layer)]
    step = run.step(
        "net",
        _train_net,
        aids={
            "device": request.device,
            "deadline": request.deadline,
            "before": partial(_warn_of, run, recipe, initial),
            "on_snapshot": report_training,
        },
        recipe=recipe,
        databases=source.databases,
        sampler=source.sampler,
        finisher=source.finisher,
        initial=initial,
        types=types,
        other_files=files,
        engine=run.engine,
        mixed=run.settings.mixed_precision and run.engine == "torch",
        seed=run.settings.seed,
    )
    step.prepare = partial(_prepare, run, source, step)
    step.price = partial(price.of_training, run, step)
    return step


def planned_training(run: Run, source: TrainingInput, caveat: str) -> Training:
    """All of a model's record of its training that is known beforehand, and so is part of its name."""
    recipe = source.recipe
    return Training(
        experiment=f"{run.benchmark.name}/{run.request.exp}",
        caveat=caveat,
        notes=source.notes,
        full_iterations=recipe.full_iterations,
        settings=recorded_settings(run.settings),
        overrides=recorded_overrides(run.settings, run.request.overrides),
        solver=recipe.schedule_text,
        layers=describe_layers(recipe.train, recipe.deploy),
        patches=source.counts,
    )


def inherited_images(run: Run) -> str:
    """The fingerprints of the images that the model being fine-tuned has already trained on."""
    model = starting_model(run)
    return find_model(model)[1].get("training", {}).get("images", "") if model else ""


def record_training(planned: Training, net: Step, images: Iterable[Path], inherited: str) -> Facts:
    """The `training` and `losses` of model.json. Whom it trained on is told by their images' fingerprints."""
    facts = net.facts
    notes = (*planned.notes, *facts.get("notes", ()))
    if (net.folder / KEPT).exists():
        notes += ("its net was kept from earlier code, which might have trained it otherwise",)
    known = ("engine", "mixed_precision", "iterations", "batch", "seconds", "hardware", "start")
    training = replace(planned, notes=notes, **{name: facts[name] for name in known if name in facts})
    seen = {*map(digest_content, images), *inherited.split()}
    return {
        "training": to_builtins(training) | {"images": " ".join(sorted(seen))},
        "losses": loss_curve(net.folder / LOG),
    }
