"""What the pipelines of `people` and `body` share: reading the sets that they mix, and checking int8."""

from collections.abc import Callable, Collection
from pathlib import Path

from msgspec import structs

from posebox.datasets.records import Mixture, Splits
from posebox.datasets.source import Source
from posebox.engines.analysis.layer import UnsupportedError
from posebox.engines.devices import CPU
from posebox.engines.interface import ONNX
from posebox.engines.onnx.observer import Observer
from posebox.engines.runtime import Runtime
from posebox.errors import PoseboxError
from posebox.formats.calibration import LEAST_HELD_OUT, Check, write_calibration
from posebox.pipeline.run import Run
from posebox.progress import log


def read_sets(run: Run, names: list[str]) -> dict[str, Splits]:
    """Some of the benchmark's sets, cut down to LIMIT. The demo has sets of its own, and gives them all."""
    sets = run.read(sets=tuple(names))
    return {name: splits.limited(run.request.limit, run.settings.seed) for name, splits in sets.items()}


def read_mix(run: Run) -> tuple[Mixture, dict[str, list]]:
    """What the net trains on, and each set's items for validation."""
    weights = {name: float(weight) for name, weight in structs.asdict(run.settings.mix).items() if weight}
    if "own" in weights and not run.settings.data.train:
        del weights["own"]
    if not set(weights) - {"empty"}:
        raise PoseboxError(f"{run.file}: its mix must give some set of people a weight above 0")
    sets = read_sets(run, list(weights))
    mixture = Mixture(
        {name: splits.train for name, splits in sets.items()}, {name: weights.get(name, 1.0) for name in sets}
    )
    return mixture, {name: splits.validation for name, splits in sets.items() if splits.validation}


def limit_caveat(run: Run) -> str:
    """Why, if so, the sets are not whole."""
    return f"LIMIT={run.request.limit}" if run.request.limit else ""


def find_root(run: Run, source: Source) -> Path | None:
    """The top folder of a set that a run can do without."""
    return source.find(run.request.paths.get(source.variable), run.request.data, run.shared)


def require_some(run: Run, sets: Collection[str], example: Source) -> None:
    """Stop if there is nothing to score a model on."""
    if not sets:
        problem = f"none of the sets that {run.benchmark.name} is scored on is in {run.request.data}/."
        raise PoseboxError(f"{problem}\n{example.advice}")


def check_in_int8(
    folder: Path,
    watch: Callable[[Runtime], None],
    score: Callable[[Runtime], dict[str, float]],
    held_out: int,
) -> dict[str, float]:
    """Write a finished model's int8.json, and give its float32 scores on the `held_out` samples.

    `watch` runs the model on some training samples, and `score` on the held-out ones.
    """
    observer = Observer()
    try:
        watch(observer)
    except UnsupportedError:  # only Caffe can run this net
        return {}
    ranges = observer.measured()
    if held_out < LEAST_HELD_OUT:
        write_calibration(folder, ranges)
        return {}
    exact, rounded = (
        {name: round(value, 2) for name, value in score(runtime).items()}
        for runtime in (Runtime(ONNX, CPU), Runtime(ONNX, CPU, ranges))
    )
    write_calibration(folder, ranges, Check("held-out training photos", held_out, exact, rounded))
    log.info("On held-out photos, in float32: %s. In int8: %s.", exact, rounded)
    return exact
