"""What the two papers' chains share: the user's request, the recipe, and the training stage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Generic

from posebox.datasets.source import Source
from posebox.engines.analysis.check import Checker
from posebox.engines.caffe_install import own_caffe
from posebox.engines.interface import check_engine, default_engine
from posebox.engines.training import LOG, train
from posebox.formats.files import write_record
from posebox.formats.model import digest_model, find_model, write_model
from posebox.formats.prototxt import Message
from posebox.formats.recipe import Recipe
from posebox.progress import log
from posebox.report.curves import report_training
from posebox.stages.experiment import Kind, read_experiment
from posebox.stages.machine import hardware
from posebox.stages.stage import Facts, Stage

RESULT, INITIAL = "result.json", "initial.caffemodel"


@dataclass(frozen=True)
class Request:
    """What the user typed."""

    set: str
    exp: str
    experiments: Path = Path("experiments")
    output: Path = Path("output")
    data: Path = Path("data")
    paths: dict[str, Path] = field(default_factory=dict)  # by Make variable, such as LSP
    engine: str | None = None
    iters: int | None = None
    limit: int | None = None
    model: Path | None = None


class Chain(ABC, Generic[Kind]):
    """The stages of one experiment on one data set. Making a Stage builds nothing; `run` does."""

    kind: type[Kind]
    task: str

    def __init__(self, request: Request, source: Source) -> None:
        self.request, self.source = request, source
        self.file = request.experiments / request.set / f"{request.exp}.toml"
        self.settings = read_experiment(self.kind, self.file)
        self.engine = request.engine or self.settings.engine or default_engine()
        self.seed = self.settings.seed
        # Another model's scores stay apart from the experiment's own.
        self.home = request.output / request.set / request.exp
        if request.model and request.model.resolve() != (self.home / "model").resolve():
            self.home = self.home.with_name("given")
        check_engine(self.engine)

    @property
    def net_stages(self) -> tuple[str, ...]:
        """The stages that select the net's layers."""
        return self.settings.stages

    @cached_property
    def recipe(self) -> Recipe:
        """The experiment's solver and net."""
        return Recipe.read(Path(self.settings.solver), self.net_stages, self.request.iters)

    def where(self, source: Source) -> tuple[Path | None, Path, Path]:
        """The arguments that find a data set."""
        shared = self.request.output / self.request.set / "shared"
        return self.request.paths.get(source.variable), self.request.data, shared

    def stage(
        self, name: str, build: Callable[[Path], Facts], *reads: Stage, shared: bool = False, **inputs: object
    ) -> Stage:
        """A stage of this experiment."""
        return Stage(name, inputs, reads, build, self.home, shared)

    def check(self, loaded: Sequence[str] = ()) -> list[str]:
        """Fail on a fault in the solver or the net. Gives the warnings, for layers that are not `loaded`."""
        net = self.recipe.with_classes(self.classes)
        checker = Checker(net, self.net_stages, self.engine, fork=bool(own_caffe()), loaded=loaded)
        checker.check_solver(self.recipe.solver)
        checker.check_all()
        return list(checker.warnings)

    def training(self, database: Stage, initial: Stage | None = None) -> Stage:
        """The stage that trains the net on an LMDB, from its fillers or from imported weights."""
        mixed = self.settings.mixed_precision

        def build(folder: Path) -> Facts:
            for warning in self.check(initial.facts["copied"] if initial else ()):
                log.warning("warning: %s", warning)
            solver = self.recipe.resolve(folder, database.folder, self.classes, self.seed)
            start = initial.folder / INITIAL if initial else None
            weights, seconds = train(
                solver, self.engine, start, mixed, partial(report_training, folder / LOG)
            )
            return {
                "weights": weights.name,
                "engine": self.engine,
                "iterations": self.recipe.iterations,
                "full_iterations": self.recipe.full_iterations,
                "batch": self.recipe.batch,
                "seconds": round(seconds, 1),
                "hardware": hardware(self.engine),
            }

        reads = [initial, database] if initial else [database]  # a failed import should come first
        engine = f"{self.engine}, mixed precision" if mixed else self.engine
        stage = self.stage(
            "net", build, *reads, recipe=self.recipe.fingerprint(), engine=engine, seed=self.seed
        )
        return replace(stage, collective=True)

    def pack(self, folder: Path, deploy: Message, caveat: str, record: Facts, **training: object) -> None:
        """Write a model's folder, with the story of its training."""
        facts = self.net.facts
        weights = self.net.folder / facts.pop("weights")
        settings = asdict(self.settings) | {"solver": Path(self.settings.solver).name}
        training |= {"experiment": f"{self.request.set}/{self.request.exp}", "caveat": caveat}
        write_model(
            folder,
            self.task,
            deploy,
            weights,
            {**record, "training": training | facts | {"settings": settings}},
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
        training = find_model(self.scored[0], self.task)[1].get("training", {})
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

    def announce_cost(self) -> None:
        """Say what training will take, before any of it is spent."""
        hours = self.settings.hours * self.recipe.iterations / self.recipe.full_iterations
        time = f"{hours:.0f} hours" if hours > 1.5 else f"{max(1, round(hours * 60))} min"
        if hours:
            log.info(
                "Training is %d iterations, about %s with Caffe on two CPU cores. "
                "It needs %.1f GB of disk for the LMDB and about %.1f GB for snapshots.",
                *(self.recipe.iterations, time, self.database_bytes / 1e9, self.settings.snapshot_gb),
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
    def classes(self) -> int:
        """How wide the classifiers are."""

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
