"""The page of one evaluation, or of several side by side."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from posebox.formats.images import read_image
from posebox.report import curves, html
from posebox.report.tables import Result, named_results, result_tables

PAGE = "index.html"
_PICTURES = {
    "best.png": ("The best", "The test examples with the least error."),
    "worst.png": ("The worst", "Those with the most."),
    "types.png": (
        "Learnt types",
        "Each column is one type of a relation, such as an elbow's: its mean, then the nearest poses.",
    ),
}


def _story(name: str, result: Result) -> str:
    training, evaluation = result["training"], result["evaluation"]
    said = f"{name}: scored on {result['date']} with the {evaluation['engine']} engine."
    if "iterations" in training:
        said += (
            f" Trained for {training['iterations']:,} steps of {training['batch']} in "
            f"{training['seconds'] / 60:.1f} minutes, with the {training['engine']} engine, "
            f"on {training['hardware']}."
        )
    return html.element("p", said)


def _plots(folder: Path, named: dict[str, Result]) -> list[Path]:
    """Of one result, all of its curves; of several, the first CMC or the mean PDJ of each."""
    several, cmc, pdj = len(named) > 1, dict[str, Any](), dict[str, Any]()
    for name, result in named.items():
        own, joints = result.get("cmc", {}), result.get("scores", {}).get("pdj_curves", {})
        cmc |= dict(zip([name], own.values(), strict=False)) if several else own
        pdj |= {name: curves.mean_curve(joints)} if several and joints else joints
    losses = {name: result["losses"] for name, result in named.items() if result.get("losses")}
    plots = []
    for name, plot, lines in (
        ("cmc", curves.plot_cmc, cmc),
        ("pdj", curves.plot_pdj, pdj),
        ("loss", curves.plot_training, losses),
    ):
        if lines:
            plots.append(folder / f"{name}.png")
            plot(plots[-1], lines)
    return plots


def write_result_page(path: Path, title: str, results: Sequence[Result], folder: Path | None = None) -> None:
    """`folder` is the evaluation's own: its pictures are shown, and the plots are kept there."""
    runs = results[0].get("runs", {})
    named = named_results([{**run, "name": name} for name, run in runs.items()] or results)
    with TemporaryDirectory() as scratch:
        plots = [html.picture(plot, plot.stem) for plot in _plots(folder or Path(scratch), named)]
    parts = [
        html.from_markdown(result_tables(results)),
        *[html.element("h2", "Curves")] * bool(plots),
        *plots,
    ]
    for file, (heading, caption) in _PICTURES.items():
        if folder and (folder / file).exists():
            caption += " Each list is a query and its nearest crops; green is a match." * (
                "cmc" in results[0]
            )
            parts += [html.element("h2", heading), html.element("p", caption)]
            parts.append(html.picture(read_image(folder / file), heading))
    html.write_page(
        path, title, [*parts, html.element("h2", "How it was run"), *map(_story, named, named.values())]
    )
