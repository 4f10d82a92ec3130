"""Which experiment or model a request means, when it does not say."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from posebox.errors import PoseboxError, some_of
from posebox.formats.files import digest, read_text
from posebox.formats.model import RECORD
from posebox.formats.prototxt import dump, read_prototxt
from posebox.pipeline.request import Request
from posebox.pipeline.run import GivenModel, Run, find_benchmark, training_of
from posebox.pipeline.step import Step
from posebox.report.changes import list_training_changes
from posebox.resources import EXPERIMENTS, MODELS

SCORING = ("test_poses", "features", "eval")  # the steps that can run on a given model
SHIPPED_PROTOTXT = EXPERIMENTS.parent / "prototxt" / "shipped.json"
PAPER, FAST, LIGHT = "paper", "fast", "light"


def fingerprint_prototxt(path: Path) -> str:
    """Of what a prototxt says, whatever its comments and layout."""
    return digest(dump(read_prototxt(path), canonical=True))


def _edited_files(run: Run) -> dict[str, str]:
    """The files in prototxt/ that are not as they were shipped, each with an experiment that uses it."""
    shipped = json.loads(read_text(SHIPPED_PROTOTXT, "the shipped prototxts' fingerprints"))
    names = {path.stem for path in (EXPERIMENTS / run.benchmark.trainer).glob("*.toml")}
    users: dict[Path, str] = {}
    for name in sorted(names, key=lambda name: (len(name), name)):
        try:
            solver = Path(run.vary(exp=name, overrides=()).settings.solver)
        except PoseboxError as error:
            if any(Path(str(error).partition(":")[0]).match(file) for file in shipped):
                raise  # a shipped solver has been edited, and no longer parses
            continue  # a fault in a user's other experiment is reported when that one is run
        for file in (solver, solver.parent / str(read_prototxt(solver).get("net"))):
            users.setdefault(file, name)
    known = {file: shipped.get("/".join(file.parts[-2:])) for file in users}
    return {
        str(file): users[file] for file in users if known[file] and known[file] != fingerprint_prototxt(file)
    }


def _stop_if_meant_to_train(
    run: Run, model: Path, what: str, edited: dict[str, str], iterations: int = 0
) -> None:
    request = run.request
    asked = {
        "ITERS": request.iters not in (None, iterations),
        "SET": request.overrides,
        "SEEDS": request.seeds > 1,
    }
    if edited:
        cause = f"{some_of(list(edited))} has been edited"
    elif any(asked.values()):
        cause = f"{next(name for name in asked if asked[name])} is for training"
    else:
        return
    experiments = dict.fromkeys(edited.values() or [request.exp])
    commands = "".join(f"    {replace(request, exp=name).command('eval')}\n" for name in experiments)
    raise PoseboxError(
        f"{cause}, but without EXP this would score {what}. To train a net and score it, run:\n"
        f"{commands}To score that model all the same, run:\n    make {request.benchmark}-eval MODEL={model}"
    )


def _default_model(run: Run, steps_of: Callable[[Run], dict[str, Step]]) -> Run:
    """The user's model of the default experiment, or else the shipped one. Never days of training."""
    benchmark = run.benchmark
    own = run.trainer.home / "model"
    if (own / RECORD).exists():
        if steps_of(run)["net"].done:
            return run
        training = training_of(GivenModel(own))
        if not training.caveat.startswith("LIMIT"):  # that was only a rehearsal
            # It may have been trained with other variables. Those aside, it must be of the net as it is now.
            steps = max(1, round(training.iterations / training.settings.get("schedule", 1)))
            as_trained = run.vary(iters=steps, overrides=training.overrides, limit=None)
            if not training.layers:  # the first release did not record them
                edited = _edited_files(run)
            elif list_training_changes(training, steps_of(as_trained)["model"].inputs["planned"]):
                edited = {f"{run.file}, its solver or its net": run.request.exp}
            else:
                edited = {}
            _stop_if_meant_to_train(
                run, own, "the model that you trained before", edited, training.iterations
            )
            return run.vary(model=own)
    if (MODELS / benchmark.trainer / RECORD).exists():
        _stop_if_meant_to_train(run, Path(benchmark.trainer), "the shipped model", _edited_files(run))
        return run.vary(model=MODELS / benchmark.trainer)
    if benchmark.is_own:  # its default is a short fine-tuning
        return run
    others = [path.parent.name for path in sorted(own.parents[1].glob("*/model"))]
    raise PoseboxError(
        f"there is no trained model in {own.parent}. Name an experiment to train and score it, as in\n"
        f"    make {benchmark.name}-eval EXP={run.request.exp}\n"
        f"or name a model's folder with MODEL. Trained so far: {', '.join(others) or 'none'}."
    )


def default_experiment(request: Request, target: str = "") -> str:
    """The paper's, for a set that has one. The paper's ablations take weeks, so theirs is a light net's."""
    benchmark = find_benchmark(request.benchmark)
    names = (LIGHT, PAPER) if (benchmark.name, target) == ("market", "ablations") else (PAPER,)
    return next((name for name in names if request.experiment_file(benchmark.trainer, name).exists()), FAST)


def choose_run(request: Request, target: str, steps_of: Callable[[Run], dict[str, Step]]) -> Run:
    """The run that a request for a step means."""
    if request.model and target not in SCORING:
        raise PoseboxError(f"{request.model}: MODEL is for evaluation, and trains nothing; leave it out")
    if request.model and request.seeds > 1:
        raise PoseboxError(f"{request.model}: MODEL trains nothing, so SEEDS cannot apply to it")
    run = Run(replace(request, exp=request.exp or default_experiment(request, target)))
    if target not in (*SCORING, "ablations"):
        return run.trainer
    if request.exp or request.model or target == "ablations":
        return run
    return _default_model(run, steps_of)
