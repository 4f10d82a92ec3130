"""The shipped nets and solvers on generated data, and a clock that is fair to each contender."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from posebox.engines.devices import CPU
from posebox.engines.interface import Solver, load_engine
from posebox.formats import netspec
from posebox.formats.database import encode_datum, write_database
from posebox.formats.prototxt import Message
from posebox.formats.recipe import Recipe

PROTOTXT = Path(__file__).parents[1] / "prototxt"
Work = Callable[[], object]


@dataclass(frozen=True)
class Workload:
    """One net as it is shipped, at its solver's batch size."""

    title: str
    name: str
    stages: tuple[str, ...] = ()

    @cached_property
    def recipe(self) -> Recipe:
        """Its solver and net, without tests or snapshots."""
        recipe = Recipe.read(PROTOTXT / f"{self.name}_solver.prototxt", self.stages)
        return replace(recipe, solver=recipe.solver.copy(without=("test_iter", "snapshot")))

    @property
    def deploy(self) -> Message:
        """The layers that run on new images."""
        return netspec.select(self.recipe.net, "TEST", (*self.stages, netspec.DEPLOY))

    def inputs(self, rows: int) -> dict[str, np.ndarray]:
        """A batch for the deployed net."""
        rng = np.random.default_rng(0)
        shapes = netspec.input_shapes(self.deploy)
        return {name: rng.standard_normal((rows, *shape[1:]), np.float32) for name, shape in shapes.items()}

    def _write_data(self, folder: Path) -> None:
        for layer in netspec.layers_of(self.recipe.train, "Data"):
            samples = self.inputs(self.recipe.batch)[layer.get("top")]
            if samples.shape[2] > 1:  # pixels, and not confidences
                samples = (128 + 40 * samples).clip(0, 255).astype(np.uint8)
            datums = (encode_datum(sample, row % 4) for row, sample in enumerate(samples))
            write_database(folder / layer.child("data_param").get("source"), datums)

    @contextmanager
    def solver(self, engine: str, device: str = CPU, mixed: bool = False, **fields: Any) -> Iterator[Solver]:
        """A solver that reads real LMDBs of noise, at a low rate, with any `fields` changed."""
        solver = self.recipe.solver.copy()
        for field, value in {"base_lr": 1e-5, **fields}.items():
            solver.set(field, value)
        with TemporaryDirectory() as name:
            folder = Path(name)
            self._write_data(folder)
            path = replace(self.recipe, solver=solver).resolve(folder, folder, seed=0)
            with closing(load_engine(engine).open_solver(path, folder / "log", mixed, device)) as opened:
                yield opened


WORKLOADS = {
    "resnet50": Workload("ResNet-50 PBF", "reid/resnet50", ("hub",)),
    "resnet18": Workload("ResNet-18 PBF", "reid/resnet18"),
    "alexnet": Workload("AlexNet PBF", "reid/alexnet"),
    "paper36": Workload("36x36 patch net", "pose/paper36"),
    "paper54": Workload("54x54 patch net", "pose/paper54"),
    "small": Workload("Small patch net", "pose/small"),
    "fast": Workload("Dense pose net", "pose/fast"),
    "light": Workload("Light PBF", "reid/light"),
    "pbf": Workload("Fast PBF", "reid/fast"),
    "strong": Workload("Strong PBF", "reid/strong"),
}


def race(contenders: Mapping[str, Work], rounds: int, warm: bool = True) -> dict[str, float]:
    """Each one's median seconds, after any warm-up. They take turns, so a busy spell slows them all."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + warm):
        for name, work in contenders.items():
            time.sleep(0.1)  # the last one's threads spin for a while before they sleep
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[warm:]) for name, each in times.items()}
