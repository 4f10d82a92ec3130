"""Time the torch engine beside real Caffe, and beside the same nets written by hand in PyTorch."""

import sys
from argparse import ArgumentParser
from datetime import date
from functools import partial

import by_hand
from workloads import WORKLOADS, race

from posebox.command import reporting, user_path
from posebox.engines.net import Net
from posebox.formats.files import write_record
from posebox.progress import log
from posebox.report.tables import bench_table
from posebox.stages.machine import hardware

TARGETS = {"resnet50": 2.2, "resnet18": 3.0, "paper36": 1.0}  # times Caffe's speed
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


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=user_path, required=True, help="the result file")
    parser.add_argument("--nets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--rounds", type=int, default=3)
    options, rows = parser.parse_args(), []
    for name in options.nets:
        for task, measure in (("training", time_training), ("extraction", time_extraction)):
            log.info("%s, %s", WORKLOADS[name].title, task)
            batch = WORKLOADS[name].recipe.batch
            rates = {who: batch / seconds for who, seconds in measure(name, options.rounds).items()}
            met = rates["torch"] >= max(TARGETS[name] * rates["caffe"], BY_HAND * rates.get("by_hand", 0))
            row = {"net": WORKLOADS[name].title, "task": task, "batch": batch, "target": TARGETS[name]}
            rows.append(row | {"samples_per_second": rates, "met": met})
    result = {
        "date": date.today().isoformat(),
        "hardware": hardware("caffe"),
        "rounds": options.rounds,
        "rows": rows,
    }
    write_record(options.out, result)
    print(f"{bench_table(result)}\n\nResult: {options.out}")
    sys.exit(0 if all(row["met"] for row in rows) else "error: a target was missed")


if __name__ == "__main__":
    main()
