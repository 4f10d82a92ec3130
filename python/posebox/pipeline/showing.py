"""What a scoring target prints and draws: its result, beside those that it should be read against."""

from itertools import product
from pathlib import Path

from msgspec.structs import replace

from posebox.formats.results import RESULT, Result, read_result
from posebox.pipeline.plan import BEFORE, Plan, result_step
from posebox.pipeline.run import Run
from posebox.pipeline.step import Step
from posebox.progress import log
from posebox.report.changes import list_changes
from posebox.report.result_page import PAGE, write_result_page
from posebox.report.scores import compare_results


def _parent_result(run: Run) -> list[Result]:
    """That of the parent as it is now, if it has been run under the same ITERS or on its own schedule."""
    parent = run.settings.parent
    if not parent or run.given:
        return []
    plain = run.vary(exp=parent, overrides=())
    variants = dict.fromkeys(product((run.request.iters, None), (run.request.extras, None, ())))
    steps = (result_step(plain.vary(iters=iters, extras=extras)) for iters, extras in variants)
    step = next((step for step in steps if step.done), None) if plain.home.exists() else None
    if step is None:
        log.info("To see %s's scores beside these, run: %s", parent, plain.request.command("eval"))
    return [read_result(step.folder / RESULT)] if step else []


def _result_before(goal: Step, result: Result) -> list[Result]:
    file = goal.home / f"{goal.name}-{BEFORE}" / RESULT
    if not file.exists():
        return []
    before = read_result(file)
    if before.partial != result.partial or not list_changes(before, result):
        return []
    return [replace(before, name=f"{before.training.experiment.rpartition('/')[2]}, before")]


def show(plan: Plan) -> str:
    """Write the result's page, and give the text to print."""
    *others, goal = plan.goals
    folder: Path = goal.home / goal.name
    result = read_result(folder / RESULT)
    # The model that was fine-tuned learnt on another set, so its loss curve has no place beside this one's.
    beside = [replace(read_result(step.folder / RESULT), losses={}) for step in others]
    if plan.target == "eval" and not plan.run.given:
        beside += _parent_result(plan.run) + _result_before(goal, result)
    results = [*(each for each in beside if each.kind == result.kind), result]
    write_result_page(folder / PAGE, plan.run.benchmark.source.title, results, folder)
    return f"\n{compare_results(results)}\n\nResult: {folder / RESULT}\nReport: {folder / PAGE}"
