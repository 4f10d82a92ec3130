"""Time the torch engine beside real Caffe, and beside the same nets written by hand in PyTorch."""

import sys
from argparse import ArgumentParser
from datetime import date
from functools import partial

import by_hand
from workloads import WORKLOADS, race

from posebox.command import reporting, user_path
from posebox.engines.machine import hardware
from posebox.engines.net import Net
from posebox.formats.files import write_record
from posebox.progress import log
from posebox.report.engine_tables import bench_table

TARGETS = {"resnet50": 2.2, "resnet18": 3.0, "paper36": 1.0}  # times Caffe's speed
ROUNDS = {"resnet50": 3, "resnet18": 13, "paper36": 3}  # a short step is noisier, and cheap to repeat
BY_HAND = 0.95  # times the hand-written net's


def time_training(name: str, rounds: int) -> dict[str, float]:
    workload = WORKLOADS[name]
    with workload.solver("caffe") as caffe, workload.solver("torch") as torch:
        peers = {"caffe": partial(caffe.step, 1), "torch": partial(torch.step, 1)}
        inputs = workload.inputs(workload.recipe.batch)
        return race(
            peers | ({"by_hand": by_hand.training(name, inputs)} if "pixels" in inputs else {}), rounds
        )


def time_extraction(name: str, rounds: int) -> dict[str, float]:
    workload = WORKLOADS[name]
    with workload.solver("torch") as solver:
        solver.step(1)  # so that BatchNorm has statistics
        weights = solver.get_weights()
    deploy, inputs = workload.recipe.deploy(), workload.inputs(workload.recipe.batch)
    with Net(deploy, weights, "caffe") as caffe, Net(deploy, weights, "torch") as torch:
        peers = {
            "caffe": lambda: caffe.forward(None, **inputs),
            "torch": lambda: torch.forward(None, **inputs),
        }
        return race(
            peers | ({"by_hand": by_hand.extraction(name, inputs)} if "pixels" in inputs else {}), rounds
        )


def measure(name: str) -> dict:
    workload, rows = WORKLOADS[name], []
    for task, time_task in (("training", time_training), ("extraction", time_extraction)):
        log.info("%s, %s", workload.title, task)
        batch = workload.recipe.batch
        rates = {who: batch / seconds for who, seconds in time_task(name, ROUNDS[name]).items()}
        met = rates["torch"] >= max(TARGETS[name] * rates["caffe"], BY_HAND * rates.get("by_hand", 0))
        row = {"net": workload.title, "task": task, "batch": batch, "target": TARGETS[name]}
        rows.append(row | {"samples_per_second": rates, "met": met})
    return {
        "date": date.today().isoformat(),
        "hardware": hardware("caffe"),
        "rounds": ROUNDS[name],
        "rows": rows,
    }


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=user_path, required=True, help="the folder for the result files")
    parser.add_argument("--nets", nargs="+", choices=TARGETS, default=list(TARGETS))
    options, results = parser.parse_args(), []
    for name in options.nets:
        results.append(measure(name))
        write_record(options.out / f"bench-{name}.json", results[-1])
    print(f"{bench_table(results)}\n\nResults: {options.out}/bench-*.json")
    sys.exit(
        0 if all(row["met"] for each in results for row in each["rows"]) else "error: a target was missed"
    )


if __name__ == "__main__":
    main()
