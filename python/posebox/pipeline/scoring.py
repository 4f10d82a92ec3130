"""What the tasks' evaluations share: the labels of a result, and results made of other results."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from posebox.formats.files import digest_content, read_record
from posebox.formats.model import find_model
from posebox.formats.results import RESULT, Evaluation, Result, read_result, write_result
from posebox.pipeline.run import GivenModel, Run, training_of
from posebox.pipeline.step import BEGUN, Facts, Step
from posebox.resources import MODELS


@dataclass(frozen=True)
class Label:
    """What a result must say about how it was got. It is an input, so it can never be another run's."""

    benchmark: str
    caveat: str
    generated: bool
    is_own: bool
    shipped: bool
    seed: int

    @classmethod
    def of(cls, run: Run, caveat: str) -> "Label":
        benchmark = run.benchmark
        shipped = run.given is not None and run.given.folder.parent == MODELS.resolve()
        return cls(
            benchmark.name, caveat, benchmark.source.generated, benchmark.is_own, shipped, run.settings.seed
        )


@contextmanager
def timing(engine: str, precision: str, hardware: str) -> Iterator[Facts]:
    """The facts that `save_result` needs, of a step that both runs a model and scores it."""
    facts: Facts = {"engine": engine, "precision": precision, "hardware": hardware}
    start = time.perf_counter()
    yield facts
    facts["seconds"] = round(time.perf_counter() - start, 1)


def _overlap(training: dict[str, Any], people: Iterable[Sequence[Path]]) -> str:
    """A user's set can change, so its test people may be ones whom a model has trained on."""
    if "images" not in training:
        is_own_model = training.get("experiment", "").startswith("own-reid/")
        return "the model does not record whom it trained on" if is_own_model else ""
    trained_on = set(training["images"].split())
    seen = sum(any(digest_content(image) in trained_on for image in images) for images in people)
    return f"the model has trained on {seen} of the test people" if seen else ""


def save_result(
    folder: Path,
    label: Label,
    model: GivenModel | Step,
    people: Iterable[Sequence[Path]],
    timed: dict[str, Facts],
    **scores: Any,
) -> None:
    """`people` are each test person's images. `timed` are the facts of the steps that ran the model."""
    record = find_model(model.folder)[1]
    training = training_of(model)
    caveats = {"the data is generated"} if label.generated else {label.caveat, training.caveat}
    if label.is_own:
        caveats.add(_overlap(record.get("training", {}), people))
    last = [*timed.values()][-1]
    evaluation = Evaluation(
        engine=last["engine"],
        seed=label.seed,
        hardware=last["hardware"],
        seconds={name: facts["seconds"] for name, facts in timed.items()},
        precision=last["precision"],
        code=read_record(folder / BEGUN, "a step's record")["code"],
    )
    result = Result(
        set=label.benchmark,
        date=date.today().isoformat(),
        partial="; ".join(sorted(caveats - {""})),
        shipped=label.shipped,
        model=model.folder.name if isinstance(model, Step) else "",
        losses=record.get("losses", {}),
        evaluation=evaluation,
        training=training,
        **scores,
    )
    write_result(folder / RESULT, result)


def _over_seeds(tables: Sequence[Any], statistic: Any) -> Any:
    """A statistic of each figure of some like tables. Whole numbers, such as widths, are not measures."""
    first = tables[0]
    if isinstance(first, dict):
        shared = [name for name in first if all(name in table for table in tables)]
        return {name: _over_seeds([table[name] for table in tables], statistic) for name in shared}
    if first is None or isinstance(first, int):
        return first if statistic is np.mean else None
    return statistic(tables, axis=0).tolist()


def _deviation(values: Sequence[Any], axis: int) -> np.ndarray:
    return np.std(values, axis=axis, ddof=1)


def average_seeds(folder: Path, runs: list[Step]) -> Facts:
    """One result with the mean and the standard deviation of several seeds' scores."""
    results = [read_result(run.folder / RESULT) for run in runs]
    first = results[0]
    mean = replace(
        first,
        seeds=tuple(result.evaluation.seed for result in results),
        scores=_over_seeds([result.scores for result in results], np.mean),
        spread=_over_seeds([result.scores for result in results], _deviation),
        cmc=_over_seeds([result.cmc for result in results], np.mean),
        losses=_over_seeds([result.losses for result in results], np.mean),
    )
    write_result(folder / RESULT, mean)
    return {}


def gather_runs(folder: Path, runs: dict[str, Step]) -> Facts:
    """One result that holds several experiments'."""
    results = {name: read_result(run.folder / RESULT) for name, run in runs.items()}
    first = next(iter(results.values()))
    brief = {
        name: replace(each, training=replace(each.training, layers={})) for name, each in results.items()
    }
    write_result(folder / RESULT, replace(first, scores={}, spread={}, cmc={}, seeds=(), runs=brief))
    return {}
