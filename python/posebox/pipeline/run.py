"""One experiment on one benchmark: its settings, its data, its engines and its folder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from posebox.datasets.registry import BENCHMARKS, Benchmark, Reading
from posebox.engines.devices import gpu_name
from posebox.engines.interface import TRAINING_ENGINES, check_engine, default_engine
from posebox.errors import PoseboxError
from posebox.formats.model import find_model
from posebox.formats.results import Training
from posebox.pipeline.experiment import (
    BodyExperiment,
    Experiment,
    PeopleExperiment,
    PoseExperiment,
    ReidExperiment,
    read_experiment,
)
from posebox.pipeline.request import Request
from posebox.pipeline.step import Facts, Price, Step
from posebox.resources import EXPERIMENTS
from posebox.settings import load_settings

_KINDS: dict[str, type[Experiment]] = {
    "pose": PoseExperiment,
    "body": BodyExperiment,
    "people": PeopleExperiment,
    "reid": ReidExperiment,
}


def find_benchmark(name: str) -> Benchmark:
    """The benchmark of a name."""
    if name not in BENCHMARKS:
        raise PoseboxError(f"there is no data set '{name}'; choose from {', '.join(BENCHMARKS)}")
    return BENCHMARKS[name]


@dataclass(frozen=True)
class GivenModel:
    """A model that is scored and not trained. Like the step that packs one, it has a folder."""

    folder: Path


def training_of(model: GivenModel | Step) -> Training:
    """How a model was trained."""
    return load_settings(Training, find_model(model.folder)[1].get("training", {}), model.folder, "field")


@dataclass(frozen=True)
class Run:
    """Opening a run builds nothing. The pipeline of its task makes steps of it, and a plan runs those."""

    request: Request
    split: int = 1  # of CUHK03
    subfolder: str = ""  # of the experiment's folder, for another split, another seed or the starting model

    def vary(self, subfolder: str = "", **changes: Any) -> "Run":
        """The run of a request that differs in some fields."""
        return Run(replace(self.request, **changes), self.split, subfolder or self.subfolder)

    @cached_property
    def benchmark(self) -> Benchmark:
        return find_benchmark(self.request.benchmark)

    @cached_property
    def file(self) -> Path:
        """The experiment's."""
        return self.request.experiment_file(self.benchmark.trainer, self.request.exp)

    @cached_property
    def settings(self) -> Any:
        """The Experiment of its task."""
        kind = _KINDS[self.benchmark.task]
        return read_experiment(kind, self.file, EXPERIMENTS / self.benchmark.trainer, self.request.overrides)

    @cached_property
    def given(self) -> GivenModel | None:
        """The model that the request names."""
        return (
            GivenModel(find_model(self.request.model, self.benchmark.task)[0]) if self.request.model else None
        )

    @cached_property
    def home(self) -> Path:
        """The folder of its outputs. Another model's scores stay apart from the experiment's own."""
        home = self.request.output / self.benchmark.name / self.request.exp
        if self.given and not self.subfolder and self.given.folder != (home / "model").resolve():
            return home.with_name("given")
        return home / self.subfolder

    @property
    def shared(self) -> Path:
        """The folder of what all of the benchmark's experiments use."""
        return self.request.output / self.benchmark.name / "shared"

    @cached_property
    def engine(self) -> str:
        """The engine that trains."""
        check_engine(self.request.engine or self.settings.engine or "torch")
        named = [name for name in (self.request.engine, self.settings.engine) if name in TRAINING_ENGINES]
        return named[0] if named else default_engine(self.request.device)

    @cached_property
    def scoring_engine(self) -> str:
        """The engine that runs the trained net: Caffe for a net that Caffe trained, and else the fastest."""
        if self.request.engine:
            check_engine(self.request.engine)
            return self.request.engine
        if self.request.precision == "int8":
            return "onnx"
        if self.given:
            on_caffe = training_of(self.given).engine == "caffe" == default_engine(self.request.device)
        else:
            on_caffe = self.engine == "caffe"
        if on_caffe:
            return "caffe"
        return "torch" if gpu_name(self.request.device) else "onnx"

    @property
    def trainer(self) -> "Run":
        """The run that trains this one's model. Buffy's is on FLIC, and VIPeR's on Market-1501."""
        return self.vary(benchmark=self.benchmark.trained_on) if self.benchmark.trained_on else self

    @cached_property
    def splits(self) -> list["Run"]:
        """This run, and those of the further splits that SPLITS asks for. Each trains its own model."""
        count = self.request.splits if self.benchmark.protocol == "cuhk03" else 1
        if count > 1 and self.settings.split.protocol != "classic":
            raise PoseboxError(f"{self.file}: the 767/700 protocol has one split; leave SPLITS out")
        alone = replace(self.request, splits=1)
        return [self, *(Run(alone, n, str(Path(self.subfolder, f"split-{n}"))) for n in range(2, count + 1))]

    def read(self, **choices: Any) -> Any:
        """The benchmark's PoseSet, ReidSet or Splits by their names. `choices` are fields of its Reading."""
        request = self.request
        reading = Reading(self.benchmark.source, request.paths, request.data, self.shared, self.settings)
        return self.benchmark.read(replace(reading, split=self.split, **choices))

    def step(
        self,
        name: str,
        build: Callable[..., Facts],
        aids: dict[str, Any] | None = None,
        price: Callable[[], Price] | None = None,
        shared: bool = False,
        **inputs: Any,
    ) -> Step:
        """A step of this run. With `shared`, every experiment that has the same inputs uses its output."""
        return Step(name, self.home, build, inputs, aids or {}, price, self.shared if shared else None)
