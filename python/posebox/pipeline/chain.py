"""What the two papers' chains share: the recipe, the stages that import and train, and results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Generic

from msgspec import to_builtins

from posebox.datasets.source import Source
from posebox.engines.analysis.check import Checker
from posebox.engines.caffe_install import own_caffe
from posebox.engines.feeding import Feed
from posebox.engines.interface import check_engine, default_engine
from posebox.engines.machine import hardware, has_bfloat16
from posebox.engines.net import Net
from posebox.engines.training import LOG, train
from posebox.errors import PoseboxError
from posebox.formats import netspec, pretrained
from posebox.formats.files import digest, digest_files, write_record
from posebox.formats.model import digest_model, find_model, write_model
from posebox.formats.prototxt import Message, dump
from posebox.formats.recipe import Recipe
from posebox.formats.training_log import loss_curve
from posebox.formats.weights import read_weights, write_weights
from posebox.pipeline.experiment import Kind, change_paths, read_experiment
from posebox.pipeline.request import PACKAGED, Request
from posebox.pipeline.stage import Facts, Stage
from posebox.progress import log
from posebox.report.curves import report_training
from posebox.report.results import RESULT, read_results
from posebox.report.tables import Result

INITIAL = "initial.caffemodel"


class Chain(ABC, Generic[Kind]):
    """The stages of one experiment on one data set. Making a Stage builds nothing; `run` does."""

    kind: type[Kind]
    task: str
    trained_on = ""  # the set whose experiments these are, if it is another

    def __init__(self, request: Request, source: Source) -> None:
        self.request, self.source = request, source
        self.file = request.experiment_file(self.trained_on or request.set, request.exp)
        self.settings = read_experiment(self.kind, self.file, PACKAGED / (self.trained_on or request.set))
        self.engine = request.engine or self.settings.engine or default_engine()
        self.seed = self.settings.seed
        # Another model's scores stay apart from the experiment's own.
        self.home = request.output / request.set / request.exp
        if request.model and request.model.resolve() != (self.home / "model").resolve():
            self.home = self.home.with_name("given")
        check_engine(self.engine)

    @cached_property
    def recipe(self) -> Recipe:
        """The experiment's solver and net, with the stage `hub` if the weights come from there."""
        recipe = Recipe.read(
            Path(self.settings.solver), self.settings.stages, self.request.iters, self.settings.schedule
        )
        if self.settings.weights.startswith(pretrained.HUB) and pretrained.HUB_STAGE in netspec.stage_names(
            recipe.net
        ):
            return replace(recipe, stages=(*recipe.stages, pretrained.HUB_STAGE))
        return recipe

    def where(self, source: Source) -> tuple[Path | None, Path, Path]:
        """The arguments that find a data set."""
        shared = self.request.output / self.request.set / "shared"
        return self.request.paths.get(source.variable), self.request.data, shared

    def stage(
        self, name: str, build: Callable[[Path], Facts], *reads: Stage, shared: bool = False, **inputs: object
    ) -> Stage:
        """A stage of this experiment."""
        return Stage(name, inputs, reads, build, self.home, shared)

    def goals(self, name: str) -> list[Stage]:
        """The stages that a name stands for."""
        return [getattr(self, name)]

    @cached_property
    def deploy(self) -> Message:
        """The net that runs on new images."""
        return self.sized.deploy()

    def check(self, loaded: Sequence[str] = ()) -> list[str]:
        """Fail on a fault in the solver or the net. Gives the warnings, for layers that are not `loaded`."""
        checker = Checker(
            self.sized.net, self.recipe.stages, self.engine, fork=bool(own_caffe()), loaded=loaded
        )
        checker.check_solver(self.recipe.solver)
        checker.check_all()
        return list(checker.warnings)

    @property
    def origins(self) -> dict[str, str]:
        """Where the weights come from, by the prefix of the layers that get them."""
        return {"": self.settings.weights}

    def _import_weights(self, folder: Path) -> Facts:
        with Net(self.deploy, engine=self.engine) as net:
            shapes, copied = net.param_shapes, dict[str, list]()
        for prefix, origin in self.origins.items():
            if origin.startswith(pretrained.HUB):
                tensors = pretrained.download(origin.removeprefix(pretrained.HUB))
                source = pretrained.from_torchvision(tensors, self.transform)
            else:
                source = read_weights(Path(origin))
            taken = tuple(other for other in self.origins if len(other) > len(prefix))
            own = {n: s for n, s in shapes.items() if n.startswith(prefix) and not n.startswith(taken)}
            if names := list(found := pretrained.into_streams(source, own, origin)):
                log.info("Copied from %s: %d layers, %s to %s", origin, len(names), names[0], names[-1])
            copied |= found
        write_weights(folder / INITIAL, copied)
        fresh = [name for name in shapes if name not in copied]
        log.info("Fresh: %s", ", ".join(fresh) or "none")
        return {"copied": list(copied), "fresh": fresh}

    def _fingerprint(self, origin: str) -> str:
        if origin.startswith(pretrained.HUB):
            return origin
        if not Path(origin).is_file():
            advice = self.settings.weights_advice
            raise PoseboxError(f"{origin}: no such caffemodel, and {self.file} starts from it. {advice}")
        return digest_files([Path(origin)])

    @cached_property
    def weights(self) -> Stage:
        """ImageNet's weights, in each stream that the net has."""
        if not self.settings.weights:
            raise PoseboxError(f"{self.file}: this experiment imports no weights")
        source = " ".join(map(self._fingerprint, self.origins.values()))
        deploy = digest(dump(self.deploy, canonical=True))
        return self.stage(
            "weights", self._import_weights, source=source, deploy=deploy, scale=self.transform.scale
        )

    def training(self, data: Stage, feed: Callable[[], Feed] | None = None, **inputs: object) -> Stage:
        """The stage that trains the net, on the LMDBs of `data` or on a feed."""
        _ = self.transform  # refuse now what could not be deployed afterwards
        initial = [self.weights] if self.settings.weights else []
        if self.settings.mixed_precision and self.engine == "torch":
            inputs["mixed_precision"] = True

        def build(folder: Path) -> Facts:
            for warning in self.check(self.weights.facts["copied"] if initial else ()):
                log.warning("warning: %s", warning)
            mixed = "mixed_precision" in inputs and has_bfloat16()
            log.info("Training on %s in %s", self.engine, "mixed precision" if mixed else "float32")
            weights, seconds = train(
                self.sized.resolve(folder, data.folder, self.seed),
                self.engine,
                self.weights.folder / INITIAL if initial else None,
                mixed,
                partial(report_training, folder / LOG),
                feed() if feed else None,
            )
            return {
                "weights": weights.name,
                "engine": self.engine,
                "mixed_precision": mixed,
                "iterations": self.recipe.iterations,
                "full_iterations": self.recipe.full_iterations,
                "batch": self.recipe.batch,
                "seconds": round(seconds, 1),
                "hardware": hardware(self.engine),
            }

        inputs |= {"recipe": self.recipe.fingerprint(), "engine": self.engine, "seed": self.seed}
        return Stage("net", inputs, (*initial, data), build, self.home, collective=True)

    def pack(self, folder: Path, deploy: Message, caveat: str, record: Facts, **training: object) -> None:
        """Write a model's folder, with the story of its training."""
        facts = self.net.facts
        weights = self.net.folder / facts.pop("weights")
        settings = to_builtins(self.settings)
        change_paths(settings, lambda each: each.name)  # a model is passed on; its maker's paths are not
        training |= {"experiment": f"{self.request.set}/{self.request.exp}", "caveat": caveat}
        write_model(
            folder,
            self.task,
            deploy,
            weights,
            {
                **record,
                "losses": loss_curve(self.net.folder / LOG),
                "training": training | facts | {"settings": settings},
            },
        )

    @cached_property
    def scored(self) -> tuple[Path, str, list[Stage]]:
        """The model to evaluate: its folder, its fingerprint, and the stage that makes it, if we do."""
        if not self.request.model:
            return self.model.folder, self.model.key, [self.model]
        folder, _ = find_model(self.request.model, self.task)
        return folder, digest_model(folder), []

    def write_result(self, folder: Path, caveat: str, *timed: Stage, **scores: object) -> None:
        """Write the scores with all that is needed to repeat them."""
        record = find_model(self.scored[0], self.task)[1]
        training, scores["losses"] = record.get("training", {}), record.get("losses", {})
        caveats = {caveat, training.get("caveat", "")} - {""}
        if self.source.generated:
            caveats = {"the data is generated"}
        evaluation = {"engine": self.engine, "seed": self.seed, "hardware": hardware(self.engine)}
        evaluation["seconds"] = {stage.name: stage.facts["seconds"] for stage in timed}
        result = {
            "set": self.request.set,
            "date": date.today().isoformat(),
            "partial": "; ".join(sorted(caveats)),
        }
        write_record(folder / RESULT, {**result, **scores, "evaluation": evaluation, "training": training})

    def parent_results(self, own: Result) -> list[Result]:
        """The latest scores of the experiment that this one came from, or else those that the docs give."""
        parent, name = self.settings.parent, self.request.set
        paths = (self.request.output / name / parent / "eval", PACKAGED / "results" / f"{name}-{parent}.json")
        found = read_results([path for path in paths if parent and path.exists()][:1])
        if parent and not found:
            log.info("To see %s's scores beside these, run: make %s-eval EXP=%s", parent, name, parent)
        return [each for each in found if each.get("protocol") == own.get("protocol")]

    def announce_cost(self) -> None:
        """Say what training will take, before any of it is spent."""
        hours = self.settings.hours * self.recipe.iterations / self.recipe.full_iterations
        time = f"{hours:.0f} hours" if hours > 1.5 else f"{max(1, round(hours * 60))} min"
        if hours:
            log.info(
                "Training is %d iterations, about %s on two CPU cores with ENGINE=%s. "
                "It needs %.1f GB of disk for LMDBs and about %.1f GB for snapshots.",
                *(self.recipe.iterations, time, self.settings.engine or "caffe"),
                *(self.database_bytes / 1e9, self.settings.snapshot_gb),
            )
        if hours > 10:
            log.info(
                "For an answer sooner: %s, a shorter schedule with ITERS=N, or a GPU (ENGINE=torch, or "
                "CAFFE_PYTHON set to a GPU build of pycaffe). It resumes if you stop it.",
                " or ".join(
                    f"EXP={name}" for name in ("fast", "small") if self.file.with_stem(name).exists()
                ),
            )

    @property
    @abstractmethod
    def sized(self) -> Recipe:
        """The recipe, with its classifiers as wide as the labels."""

    @property
    @abstractmethod
    def transform(self) -> netspec.Transform:
        """What the net expects done to pixels."""

    @property
    @abstractmethod
    def net(self) -> Stage:
        """The stage that trains the net."""

    @property
    @abstractmethod
    def database_bytes(self) -> int:
        """The size that the LMDBs will have."""

    @property
    @abstractmethod
    def model(self) -> Stage:
        """The last stage of training."""

    @property
    @abstractmethod
    def eval(self) -> Stage:
        """The last stage of scoring."""
