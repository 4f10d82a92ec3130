"""The step that gives a net its starting weights: ImageNet's, a caffemodel's or a trained model's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import to_builtins

from posebox.engines.analysis.check import Checker
from posebox.engines.caffe_install import own_caffe
from posebox.engines.net import Net
from posebox.errors import PoseboxError
from posebox.formats import netspec, pretrained
from posebox.formats.model import find_model, weights_file
from posebox.formats.netspec import Transform
from posebox.formats.recipe import Recipe
from posebox.formats.weights import Shape, Weights, write_weights
from posebox.pipeline.inputs import TrainingInput
from posebox.pipeline.run import Run
from posebox.pipeline.step import Facts, Step
from posebox.pose import dense
from posebox.pose.skeleton import Skeleton
from posebox.progress import log

INITIAL = "initial.caffemodel"


@dataclass(frozen=True)
class Origin:
    """A file of weights, and the layers that must not be taken from it."""

    file: Path
    title: str  # for the model's record, so with no folder in it
    withheld: Sequence[str] = ()


def named_origins(run: Run) -> dict[str, str]:
    """The settings that name weights, by the prefix of the layers that get them."""
    named = {"": run.settings.weights, pretrained.STREAMS[1]: getattr(run.settings, "posebox_weights", "")}
    return {prefix: name for prefix, name in named.items() if name}


def starting_model(run: Run) -> Path | None:
    """The folder of the trained model that the experiment fine-tunes, if it does."""
    name = run.settings.weights
    if not name or pretrained.names_trunk(name):
        return None
    return find_model(Path(name).expanduser(), run.benchmark.task)[0]


def read_recipe(run: Run) -> Recipe:
    """The experiment's solver and net, with the stage `hub` if its trunk has the hub's form."""
    recipe = Recipe.read(Path(run.settings.solver), run.settings.stages)
    if pretrained.HUB_STAGE not in netspec.stage_names(recipe.net):
        return recipe
    forms = {_has_hubs_form(name) for name in named_origins(run).values()}
    if len(forms) > 1:
        raise PoseboxError(
            f"{run.file}: in this net, both streams' weights must come from the hub, or neither"
        )
    return (
        Recipe.read(Path(run.settings.solver), (*recipe.stages, pretrained.HUB_STAGE))
        if any(forms)
        else recipe
    )


def _has_hubs_form(name: str) -> bool:
    if pretrained.names_trunk(name):
        return name.startswith(pretrained.HUB)
    return find_model(Path(name).expanduser())[1]["transform"]["scale"] != 1  # He's nets take unscaled pixels


def _find_origin(run: Run, name: str, source: TrainingInput, skeleton: Skeleton | None) -> Origin:
    if name.startswith(pretrained.HUB):
        file = pretrained.hub_file(name.removeprefix(pretrained.HUB))
        return Origin(file, f"{name.partition('@')[0]}@{file.parent.name}")
    path = Path(name).expanduser()
    if pretrained.names_trunk(name):
        if not path.is_file():
            advice = run.settings.weights_advice
            raise PoseboxError(f"{name}: no such caffemodel, and {run.file} starts from it. {advice}")
        return Origin(path, path.name)
    folder, record = find_model(path, run.benchmark.task)
    if Transform(tuple(record["transform"]["mean"]), record["transform"]["scale"]) != source.transform:
        raise PoseboxError(
            f"{name}: its net takes other pixels than {source.recipe.net.file}: {record['transform']}"
        )
    # Its heads name its own people and types. Only its parts mean the same here, on the same skeleton.
    same_parts = skeleton and to_builtins(Skeleton.of(record["skeleton"])) == to_builtins(skeleton)
    withheld = [head for head in source.heads if not (same_parts and head == dense.PARTS)]
    return Origin(
        weights_file(folder), f"the model {record.get('training', {}).get('experiment', '')}", withheld
    )


def _import_weights(
    folder: Path,
    origins: dict[str, Origin],
    shapes: dict[str, list[Shape]],
    heads: list[str],
    transform: Transform,
) -> Facts:
    copied: Weights = {}
    for prefix, origin in origins.items():
        source = pretrained.read_trunk(origin.file, transform)
        own = {
            name: shape
            for name, shape in shapes.items()
            if max((each for each in origins if name.startswith(each)), key=len, default=None) == prefix
            and name not in origin.withheld
        }
        found = pretrained.into_streams(source, own, origin.title, heads)
        if names := list(found):
            log.info("Copied from %s: %d layers, %s to %s", origin.title, len(names), names[0], names[-1])
        copied |= found
    write_weights(folder / INITIAL, copied)
    fresh = [name for name in dict.fromkeys([*shapes, *heads]) if name not in copied]
    log.info("Fresh: %s", ", ".join(fresh) or "none")
    return {
        "copied": list(copied),
        "fresh": fresh,
        "start": "; ".join(each.title for each in origins.values()),
    }


def _parameter_shapes(recipe: Recipe, engine: str) -> dict[str, list[Shape]]:
    """Of the deployed layers. Those that only training has are heads, or lead to heads."""
    nodes = Checker(recipe.deploy, engine=engine, fork=bool(own_caffe())).check("TEST").nodes
    if len(nodes) < len(recipe.deploy.all("layer")):  # it has layers that only Caffe knows
        with Net(recipe.deploy, engine=engine) as net:
            return net.param_shapes
    return {node.layer.name: [shape for shape, _ in node.sizes.params] for node in nodes if node.params}


def weights_step(run: Run, source: TrainingInput, skeleton: Skeleton | None = None) -> Step | None:
    """None if the net starts from its fillers."""
    origins = {
        prefix: _find_origin(run, name, source, skeleton) for prefix, name in named_origins(run).items()
    }
    if not origins:
        return None
    shapes = _parameter_shapes(source.recipe, run.engine)
    heads = list(source.heads)
    return run.step(
        "weights", _import_weights, origins=origins, shapes=shapes, heads=heads, transform=source.transform
    )
