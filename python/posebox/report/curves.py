"""Plots."""

from pathlib import Path

from posebox.formats.files import replacing
from posebox.formats.training_log import Row, read_log, write_metrics


def plot_losses(path: Path, rows: dict[int, Row]) -> None:
    """The training loss, and each test output that has "loss" in its name, against the iteration."""
    from matplotlib.figure import Figure  # slow to import, and most commands plot nothing

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    tested = sorted(
        {name for row in rows.values() for name in row if name.startswith("test") and "loss" in name}
    )
    for name in ("loss", *tested):
        iterations = [iteration for iteration, row in rows.items() if name in row]
        label = "training" if name == "loss" else name.replace("$", r"\$")
        axes.plot(
            iterations, [rows[i][name] for i in iterations], ".-", markersize=3, linewidth=1, label=label
        )
    axes.set(xlabel="iteration", ylabel="loss")
    axes.grid(alpha=0.3)
    axes.legend()
    with replacing(path) as partial:
        figure.savefig(partial)


def report_training(log: Path) -> None:
    """Write a log's figures and their plot beside it."""
    rows = read_log(log)
    write_metrics(log.with_name("metrics.csv"), rows)
    plot_losses(log.with_name("loss.png"), rows)
