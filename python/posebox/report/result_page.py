"""The page of one evaluation, or of several side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from posebox.formats.files import write_text
from posebox.formats.images import read_image
from posebox.formats.results import Result
from posebox.report import curves, published
from posebox.report.rendering import jpeg_source, png_source, render
from posebox.report.scores import compare_results, name_results

PAGE = "index.html"


def _plot(folder: Path, named: Mapping[str, Result]) -> list[Path]:
    """Of one result, all of its curves. Of several, the first CMC or the mean PDJ of each."""
    cmc: dict[str, Any] = {}
    pdj: dict[str, Any] = {}
    for name, result in named.items():
        joints: dict[str, Any] = result.scores.get("pdj_curves", {})
        if len(named) == 1:
            cmc, pdj = result.cmc, joints
        elif result.cmc:
            cmc[name] = next(iter(result.cmc.values()))
        elif joints:
            pdj[name] = np.mean([*joints.values()], 0)
    losses = {name: result.losses for name, result in named.items() if result.losses}
    plots = []
    for name, plot, lines in (
        ("cmc", curves.plot_cmc, cmc),
        ("pdj", curves.plot_pdj, pdj),
        ("loss", curves.plot_training, dict[str, Any](losses)),
    ):
        if lines:
            plots.append(folder / f"{name}.png")
            plot(plots[-1], lines, list(named if len(named) > 1 else lines))
    return plots


def write_result_page(path: Path, title: str, results: Sequence[Result], folder: Path | None = None) -> None:
    """`folder` is the last result's own: its pictures are shown, and the plots are kept there."""
    named = name_results(results)
    with TemporaryDirectory() as scratch:
        plots = {plot.stem: png_source(plot) for plot in _plot(folder or Path(scratch), named)}
    files = [folder / f"{name}.png" for name in ("best", "worst", "types")] if folder else []
    page = render(
        "result.html",
        title=title,
        report=compare_results(results),
        authors=(published.POSE_AUTHORS, published.REID_AUTHORS),
        plots=plots,
        pictures={file.stem: jpeg_source(read_image(file)) for file in files if file.exists()},
        has_rank_lists=bool(results[-1].cmc),
        runs=named,
    )
    write_text(path, page)
