"""From a request to the steps that it needs: their order, their price, and running them."""

import logging
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.extras import require_training
from posebox.formats.results import RESULT, read_result
from posebox.pipeline import body, people, pose, reid
from posebox.pipeline.choice import choose_run
from posebox.pipeline.price import count_work
from posebox.pipeline.request import Request
from posebox.pipeline.run import Run
from posebox.pipeline.scoring import average_seeds, gather_runs
from posebox.pipeline.step import Step, point
from posebox.pipeline.weights import starting_model
from posebox.pose.record import read_pose_model
from posebox.progress import log
from posebox.report.changes import list_changes
from posebox.resources import MODELS

BEFORE = "before"  # ends the name of the link to the result that an edit replaced
WORTH_PRICING = 2e12  # multiply-adds in a training's forward passes; less takes a few minutes on one core
OUTPUT_MARK = ".posebox-output"  # so that its pictures are never taken for a user's own
LONG = 10 * 3600


class OutOfTimeError(Exception):
    """The request's deadline has passed. The same request carries on."""


def steps_of(run: Run) -> dict[str, Step]:
    """A run's steps by their names."""
    by_task = {"pose": pose.steps, "body": body.steps, "people": people.steps, "reid": reid.steps}
    return by_task[run.benchmark.task](run, run.benchmark)


def _seeded(run: Run) -> list[Run]:
    """The run, and one for each further seed that SEEDS asks for."""
    seeds = range(run.settings.seed + 1, run.settings.seed + run.request.seeds)
    return [run, *(run.vary(f"seed-{n}", overrides=(*run.request.overrides, f"seed={n}")) for n in seeds)]


def result_step(run: Run) -> Step:
    """The run's evaluation, or with SEEDS the mean of several."""
    results = [steps_of(each)["eval"] for each in _seeded(run)]
    return run.step("seeds", average_seeds, runs=results) if len(results) > 1 else results[0]


def _starting_result(run: Run) -> list[Step]:
    """On a user's own set, the evaluation of the model that is fine-tuned, if it can be scored there."""
    model = starting_model(run) if run.benchmark.is_own and not run.given else None
    if model is None:
        return []
    if run.benchmark.task == "pose":
        found = read_pose_model(model)[1].skeleton.joints
        if not set(pose.find_protocol(run).sticks.joints) <= set(found):
            log.info("%s does not find all of these joints, so it has no score to begin with.", model.name)
            return []
    return [steps_of(run.vary("start", model=model))["eval"]]


def _goals(run: Run, target: str) -> list[Step]:
    """The steps that a target stands for. The last is the one to report."""
    if target == "eval":
        return [*_starting_result(run), result_step(run)]
    if (run.benchmark.task, target) == ("reid", "ablations"):
        if not run.settings.ablations:
            raise PoseboxError(f"{run.file}: it lists no ablations; light and paper do")
        names = dict.fromkeys((run.request.exp, *run.settings.ablations))
        return [run.step(target, gather_runs, runs={name: result_step(run.vary(exp=name)) for name in names})]
    if target == "ablations" and (run.request.seeds > 1 or run.benchmark.protocol == "pedestrian"):
        raise PoseboxError(
            "the graph's ablations are scored by strict PCP, on one net: not with SEEDS or pedestrians"
        )
    goals: list[Step] = []
    for each in (split for seeded in _seeded(run) for split in seeded.splits):
        steps = steps_of(each)
        if target not in steps:
            raise PoseboxError(f"{run.file}: it has no step '{target}'. Its steps are: {', '.join(steps)}")
        goals.insert(0, steps[target])
    return goals


def _spoken(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:,.{0 if seconds > LONG else 1}f} hours"
    return f"{round(seconds / 60)} min" if seconds >= 60 else "under 1 min"


@dataclass
class Plan:
    """The goals of a request, and the steps that lead to them."""

    run: Run
    target: str

    @classmethod
    def of(cls, request: Request, target: str) -> "Plan":
        return cls(choose_run(request, target, steps_of), target)

    @cached_property
    def goals(self) -> list[Step]:
        return _goals(self.run, self.target)

    @property
    def pending(self) -> list[Step]:
        """The steps that are still to run, in order, one for each folder."""
        steps: dict[Path, Step] = {}
        for goal in self.goals:
            for step in goal.walk(pending=True):
                steps.setdefault(step.folder, step)
        return list(steps.values())

    def _say_subject(self) -> None:
        run = self.run
        subject = f"experiment {run.request.exp}. Engine: {run.engine}"
        if run.given:
            is_shipped = run.given.folder.parent == MODELS.resolve()
            model = (
                f"the shipped model {run.given.folder.name}"
                if is_shipped
                else f"the model in {run.request.model}"
            )
            subject = f"{model}; nothing is trained. Engine: {run.scoring_engine}"
        log.info("%s, %s.", run.benchmark.source.title, subject)

    def _say_price(self, pending: list[Step]) -> None:
        nets = {s.key: s.inputs["recipe"] for goal in self.goals for s in goal.walk() if s.name == "net"}
        work = sum(recipe.iterations * recipe.batch * count_work(recipe)[0] for recipe in nets.values())
        priced = [step for step in pending if step.price]
        if work < WORTH_PRICING or not priced:
            return
        log.info("Timing a little of each step on this machine...")
        level = log.level
        log.setLevel(logging.WARNING)  # the trials' progress bars would look like the real steps'
        try:
            prices = [(step, step.price()) for step in priced if step.price]
        finally:
            log.setLevel(level)
        for name in dict.fromkeys(step.name for step in priced):
            own = [(step, price) for step, price in prices if step.name == name]
            detail = f"{len(own)} of them" if len(own) > 1 else ""
            if name == "net" and len(own) == 1:
                detail = f"{own[0][0].inputs['recipe'].iterations} iterations"
            log.info("  %-14s%12s  %s", name, _spoken(sum(price.seconds for _, price in own)), detail)
        total = sum(price.seconds for _, price in prices)
        disk = sum(price.disk for _, price in prices)
        log.info(
            "  %-14s%12s  and %.1f GB of disk. It resumes if you stop it.",
            "in all",
            _spoken(total),
            disk / 1e9,
        )
        faster = next((price.advice for _, price in prices if price.advice), None)
        if faster:
            ratio, _, options = faster.partition(": ")
            log.info(
                "Training is %s with: %s %s",
                ratio,
                replace(self.run.request, engine=None).command(self.target),
                options,
            )
        if total > LONG:
            others = [name for name in ("fast", "small") if self.run.file.with_stem(name).exists()]
            sooner = "".join(f"EXP={name}, " for name in others if name != self.run.request.exp)
            log.info(
                "For an answer sooner: %sa shorter schedule with ITERS=N, or a GPU with ENGINE=torch.", sooner
            )

    def announce(self) -> None:
        """Say what will run and what it will take. Faults are found now, and not after hours of work."""
        self._say_subject()
        for net in [step for step in self.pending if step.name == "net"]:
            require_training("training", "torch", "huggingface_hub", "safetensors")
            if net.prepare:
                net.prepare(self.run.request.command(self.target))
        pending = self.pending
        if not pending:
            log.info("Up to date: %s", self.goals[-1].home / self.goals[-1].name)
        elif not rank():
            self._say_price(pending)

    def _note_replaced(self, goal: Step, earlier: Path) -> None:
        """Keep a link to the result that an edit has replaced, so that the two are shown together."""
        files = [earlier / RESULT, goal.folder / RESULT]
        if not self.run.given and all(map(Path.exists, files)) and list_changes(*map(read_result, files)):
            point(goal.home / f"{goal.name}-{BEFORE}", earlier)

    def execute(self) -> None:
        """Run what is pending, and point the experiments' links at what is now current."""
        request = self.run.request
        goal = self.goals[-1]
        earlier = (goal.home / goal.name).resolve()
        request.output.mkdir(parents=True, exist_ok=True)
        (request.output / OUTPUT_MARK).touch()
        for step in self.pending:
            if request.deadline and time.monotonic() > request.deadline:
                raise OutOfTimeError
            step.run()
        if not rank():
            self._note_replaced(goal, earlier)
            for step in (step for each in self.goals for step in each.walk() if step.done):
                step.link()
