"""Markdown pages whose tables are made from result files."""

import re
from pathlib import Path

from posebox.formats.files import read_record, read_text
from posebox.report.engine_tables import bench_table
from posebox.report.speed_tables import stage_table
from posebox.report.tables import Result, markdown, result_tables

_BLOCK = re.compile(r"(<!-- (scores|runs|bench|speed): (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _minutes(seconds: float) -> str:
    return f"{seconds / 60:.1f} min"


def _run(result: Result) -> list[str]:
    training, evaluation = result["training"], result["evaluation"]
    precision = ", mixed precision" if training.get("mixed_precision") else ""
    return [
        f"{result['set']}-{result['name']}",
        f"{training['engine']}{precision}",
        training["hardware"],
        f"{training['iterations']:,} x {training['batch']}",
        _minutes(training["seconds"]),
        _minutes(sum(evaluation["seconds"].values())),
    ]


def _tables(kind: str, paths: list[Path]) -> str:
    results = [read_record(path, "a result") | {"name": path.stem.partition("-")[2]} for path in paths]
    if kind == "runs":
        headings = ["result", "engine", "trained on", "steps x batch", "net training", "scoring"]
        return markdown([headings, *map(_run, results)], text_columns=3)
    return {"bench": bench_table, "speed": stage_table, "scores": result_tables}[kind](results)


def fill_tables(page: Path, results: Path) -> str:
    """The page's text, with all between each `<!-- scores: NAME ... -->` and `<!-- end -->` made anew."""

    def fill(block: re.Match) -> str:
        paths = [results / f"{name}.json" for name in block[3].split()]
        return f"{block[1]}{_tables(block[2], paths)}\n{block[4]}"

    return _BLOCK.sub(fill, read_text(page, "a Markdown page"))
