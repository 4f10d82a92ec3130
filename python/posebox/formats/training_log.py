"""Caffe's training log: writing its lines, and reading either engine's back as a table."""

import csv
import os
import re
from datetime import datetime
from pathlib import Path

from posebox.formats.files import replacing

Row = dict[str, float]
_ITERATION = re.compile(r"\] Iteration (\d+)(?:, Testing net \(#(\d+)\))?")
_VALUE = re.compile(
    r"(?:(Train|Test) net output #\d+: (.+?)|, (loss|lr)) = (-?[\d.]+(?:e[+-]?\d+)?|-?nan|-?inf)"
)


def log_line(text: str) -> str:
    """A line with the prefix that glog would give it, which Caffe's log parsers need."""
    return f"I{datetime.now():%m%d %H:%M:%S.%f} {os.getpid():5d} solver.py:0] {text}\n"


def output_line(phase: str, index: int, name: str, value: float, weight: float) -> str:
    """One of a net's outputs, as Caffe reports it."""
    weighted = f" (* {weight:g} = {weight * value:g} loss)" if weight else ""
    return f"    {phase} net output #{index}: {name} = {value:g}{weighted}"


def read_log(path: Path) -> dict[int, Row]:
    """The figures at each iteration: loss, lr, train_* and test_*. A later line replaces an earlier."""
    rows: dict[int, Row] = {}
    iteration, test = 0, "test"
    for line in path.read_text(errors="replace").splitlines():
        if found := _ITERATION.search(line):
            iteration, test = int(found[1]), "test" if found[2] in (None, "0") else f"test{found[2]}"
        if (value := _VALUE.search(line)) and (found or value[1]):
            name = value[3] or f"{test if value[1] == 'Test' else 'train'}_{value[2]}"
            rows.setdefault(iteration, {})[name] = float(value[4])
    return dict(sorted(rows.items()))


def write_metrics(path: Path, rows: dict[int, Row]) -> None:
    """Write the log's figures as a CSV."""
    columns = ["iteration", *sorted({name for row in rows.values() for name in row})]
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({"iteration": iteration, **row} for iteration, row in rows.items())


def loss_curve(path: Path, points: int = 50) -> dict[str, float]:
    """Some of a log's training losses, evenly spaced, by their iteration."""
    losses = [(str(iteration), row["loss"]) for iteration, row in read_log(path).items() if "loss" in row]
    return dict(losses[:: max(1, -(-len(losses) // points))])
