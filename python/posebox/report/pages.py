"""Markdown pages whose tables are made from result files."""

import re
from pathlib import Path

from msgspec.structs import replace

from posebox.formats.files import read_record, read_text
from posebox.formats.results import Result, read_result
from posebox.report.engine_tables import bench_table
from posebox.report.scores import tabulate_results
from posebox.report.speed_tables import peer_table, stage_table
from posebox.report.tables import markdown

_BLOCK = re.compile(r"(<!-- (scores|runs|bench|speed|peers): (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
_TIMINGS = {"bench": bench_table, "speed": stage_table, "peers": peer_table}
_RUN_HEADINGS = ["result", "engine", "trained on", "steps x batch", "net training", "scoring"]


def _describe_run(result: Result) -> list[str]:
    training = result.training
    return [
        f"{result.set}-{result.name}",
        f"{training.engine}, {'mixed precision' if training.mixed_precision else 'float32'}",
        training.hardware,
        f"{training.iterations:,} x {training.batch}",
        f"{training.seconds / 60:.1f} min",
        f"{sum(result.evaluation.seconds.values()) / 60:.1f} min",
    ]


def _tables(kind: str, paths: list[Path]) -> str:
    names = {path: path.stem.partition("-")[2] for path in paths}
    if kind in _TIMINGS:
        timings = [read_record(path, "a result") | {"name": names[path]} for path in paths]
        return _TIMINGS[kind](timings)
    results = [replace(read_result(path), name=names[path]) for path in paths]
    if kind == "runs":
        return markdown([_RUN_HEADINGS, *map(_describe_run, results)], text_columns=3)
    return str(tabulate_results(results))


def fill_tables(page: Path, results: Path) -> str:
    """The page's text, with all between each `<!-- scores: NAME ... -->` and `<!-- end -->` made anew."""

    def fill(block: re.Match) -> str:
        paths = [results / f"{name}.json" for name in block[3].split()]
        return f"{block[1]}{_tables(block[2], paths)}\n{block[4]}"

    return _BLOCK.sub(fill, read_text(page, "a Markdown page"))
