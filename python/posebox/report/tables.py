"""Scores as Markdown tables, which read as well in a terminal as in the docs."""

from collections.abc import Mapping
from typing import Any

from posebox.report import published

Rows = Mapping[str, Mapping[str, float]]
_HEADINGS = {"map": "mAP (trapezoid)", "map_step": "mAP (step)"}


def table(title: str, rows: Rows, decimals: int) -> str:
    """One line a row, with the first row's columns."""
    columns = list(next(iter(rows.values())))

    def cell(value: float | None) -> str:
        return "" if value is None else str(value) if isinstance(value, int) else f"{value:.{decimals}f}"

    headings = [_HEADINGS.get(name, name.replace("_", " ").replace("rank", "rank-")) for name in columns]
    lines = [
        [title, *headings],
        *([name, *(cell(row.get(c)) for c in columns)] for name, row in rows.items()),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    aligned = ([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for first, *rest in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in aligned)


def pose_tables(name: str, scores: Rows, paper: bool) -> str:
    """Strict PCP and PDJ."""
    pcp = {name: scores["pcp"]} | ({"Chen and Yuille": published.LSP_PCP} if paper else {})
    return f"{table('Strict PCP', pcp, 1)}\n\n{table('PDJ at 0.2', {name: scores['pdj']}, 1)}"


def result_tables(result: Mapping[str, Any]) -> str:
    """A result file's scores beside the paper's. A partial run or a changed schedule says so in its row."""
    training = result["training"]
    name = training.get("experiment", "model").partition("/")[2] or "model"
    if training.get("iterations") != training.get("full_iterations"):
        name += f", {training['iterations']} of {training['full_iterations']} iterations"
    if result["partial"]:
        name += ", PARTIAL"
    if "pcp" in result["scores"]:
        text = pose_tables(name, result["scores"], paper=result["set"] == "lsp")
    else:
        rows = {f"{name} ({descriptor})": row for descriptor, row in result["scores"].items()}
        for row in training.get("settings", {}).get("paper_rows", []) if result["set"] == "market" else []:
            rows[f"Zheng et al., {row}"] = dict(
                zip(published.MARKET_COLUMNS, published.MARKET[row], strict=True)
            )
        text = table("Single query", rows, 2)
    return text + (f"\n\nNot a benchmark's score: {result['partial']}." if result["partial"] else "")
