"""Scores as Markdown tables, which read as well in a terminal as in the docs."""

from collections.abc import Mapping
from math import prod
from typing import Any

from posebox.engines.analysis.layer import show
from posebox.engines.analysis.plan import Plan
from posebox.report import published

Rows = Mapping[str, Mapping[str, float]]
_HEADINGS = {"map": "mAP (trapezoid)", "map_step": "mAP (step)"}


def markdown(lines: list[list[str]], text_columns: int = 1) -> str:
    """A table whose first line is its heading. Columns after the text ones are aligned right."""
    columns = []
    for index, (heading, *cells) in enumerate(zip(*lines, strict=True)):
        width, is_text = max(3, *map(len, (heading, *cells))), index < text_columns
        rule = "-" * (width - 1) + ("-" if is_text else ":")
        columns.append(
            [cell.ljust(width) if is_text else cell.rjust(width) for cell in (heading, rule, *cells)]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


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
    return markdown(lines)


def net_table(plan: Plan) -> str:
    """Each layer's tops, with their shapes, and its parameters and multiply-adds."""
    lines = [["layer", "type", "tops", "parameters", "multiply-adds"]]
    for node in plan.nodes:
        tops = ", ".join(f"{n} [{show(s)}]" for n, s in zip(node.layer.tops, node.sizes.tops, strict=True))
        counts = (sum(prod(param.shape) for param in node.params), node.sizes.multiply_adds)
        lines.append([node.layer.name, node.layer.type, tops, *(f"{n:,}" if n else "" for n in counts)])
    totals = sum(prod(param.shape) for param in plan.params), sum(n.sizes.multiply_adds for n in plan.nodes)
    return markdown([*lines, ["total, for one batch", "", "", *(f"{n:,}" for n in totals)]], text_columns=3)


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
