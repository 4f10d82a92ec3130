"""Plots."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from posebox.formats.files import replacing
from posebox.formats.training_log import Row, read_log, write_metrics
from posebox.pose.metrics import PDJ_THRESHOLDS


@contextmanager
def _plotting(path: Path, **labels: Any) -> Iterator[Any]:
    """Axes that are saved, with their legend, when the block ends."""
    from matplotlib import rc_context  # slow to import, and most commands plot nothing
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False}):  # names are the user's, and may have a $
        figure = Figure(figsize=(7, 4.5), layout="constrained")
        axes = figure.subplots()
        yield axes
        axes.set(**labels)
        axes.grid(alpha=0.3)
        lines, names = axes.get_legend_handles_labels()
        axes.legend(lines, [textwrap.fill(name, 60) for name in names], fontsize="small")
        with replacing(path) as partial:
            figure.savefig(partial)


def plot_losses(path: Path, rows: dict[int, Row]) -> None:
    """The training loss, and each test output that has "loss" in its name, against the iteration."""
    tested = {name for row in rows.values() for name in row if name.startswith("test") and "loss" in name}
    with _plotting(path, xlabel="iteration", ylabel="loss") as axes:
        for name in ("loss", *sorted(tested)):
            iterations = [iteration for iteration, row in rows.items() if name in row]
            label = "training" if name == "loss" else name
            axes.plot(iterations, [rows[i][name] for i in iterations], ".-", markersize=3, label=label)


def _style(name: str, names: Sequence[str]) -> dict[str, str]:
    """By a curve's place among all the names, so that it is the same in every plot. There are ten colours."""
    index = names.index(name)
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":")[index // 10 % 3]}


def plot_training(path: Path, curves: Mapping[str, Mapping[str, float]], names: Sequence[str] = ()) -> None:
    """Models' training losses, each by its iteration."""
    with _plotting(path, xlabel="iteration", ylabel="training loss") as axes:
        for name, curve in curves.items():
            axes.plot(
                [*map(int, curve)],
                [*curve.values()],
                marker=".",
                label=name,
                **_style(name, names or [*curves]),
            )


def plot_pdj(path: Path, curves: Mapping[str, Sequence[float]], names: Sequence[str] = ()) -> None:
    """As in the first paper's Figures 3 and 4, the legend has each curve's value at 0.2."""
    labels = {"xlabel": "normalised precision threshold", "ylabel": "detected joints, %"}
    with _plotting(path, xlim=(0, 0.5), ylim=(0, 100), **labels) as axes:
        axes.axvline(0.2, color="grey", linewidth=0.8, linestyle="--")
        for name, curve in curves.items():
            axes.plot(
                PDJ_THRESHOLDS, curve, label=f"{name}: {curve[20]:.1f}", **_style(name, names or [*curves])
            )


def plot_cmc(path: Path, curves: Mapping[str, Sequence[float]], names: Sequence[str] = ()) -> None:
    """As in the second paper's Figures 7 to 9, the legend has each curve's rank-1, the best first."""
    labels = {"xlabel": "rank", "ylabel": "matching rate, %"}
    with _plotting(path, xlim=(1, 20), xticks=(1, 5, 10, 15, 20), **labels) as axes:
        for name, curve in sorted(curves.items(), key=lambda each: -each[1][0]):
            ranks = range(1, len(curve) + 1)
            axes.plot(ranks, curve, label=f"{curve[0]:.1f}  {name}", **_style(name, names or [*curves]))


def report_training(log: Path) -> None:
    """Write a log's figures and their plot beside it."""
    rows = read_log(log)
    write_metrics(log.with_name("metrics.csv"), rows)
    plot_losses(log.with_name("loss.png"), rows)
