"""Tables, which are printed as Markdown and shown on pages, and those of pose scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tabulate import tabulate

from posebox.report import published

Rows = Mapping[str, Mapping[str, Any]]
Timings = Mapping[str, Any]  # the record of one of the benchmarks of speed
POSE_TITLES = {"buffy_pcp": "Buffy PCP", "pcp": "Strict PCP", "pdj": "PDJ at 0.2"}
_HEADINGS = {"map": "mAP (trapezoid)", "map_step": "mAP (step)", "fc map": "fc mAP", "pckh": "PCKh"}


def markdown(lines: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """A table whose first line is its heading. Columns after the text ones are aligned right."""
    heading, *rows = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    alignment = ["left" if index < text_columns else "right" for index in range(len(heading))]
    return tabulate(rows, heading, "pipe", disable_numparse=True, colalign=alignment if rows else None)


@dataclass(frozen=True)
class Table:
    """Named rows of figures, with the first row's columns."""

    title: str
    rows: Rows
    decimals: int
    spreads: Rows = field(default_factory=dict)  # the standard deviations, for rows that are means
    signed: bool = False

    def _cell(self, row: str, column: str) -> str:
        value = self.rows[row].get(column)
        sign = "+" if self.signed else ""
        if value is None:
            return ""
        if isinstance(value, int):
            return f"{value:{sign}d}"
        spread = self.spreads.get(row, {}).get(column)
        text = f"{value:{sign}z.{self.decimals}f}"
        return text if spread is None else f"{text} ± {spread:.{self.decimals}f}"

    @property
    def lines(self) -> list[list[str]]:
        """The heading, and then each row, as text."""
        columns = list(next(iter(self.rows.values())))
        headings = [_HEADINGS.get(name, name.replace("_", " ").replace("rank", "rank-")) for name in columns]
        return [
            [self.title, *headings],
            *([row, *(self._cell(row, c) for c in columns)] for row in self.rows),
        ]

    def __str__(self) -> str:
        return markdown(self.lines)


@dataclass(frozen=True)
class Report:
    """Some tables, and the sentences that go below them."""

    tables: Sequence[Table]
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        return "\n\n".join([*map(str, self.tables), *self.notes])


def table(title: str, rows: Rows, decimals: int) -> str:
    """One table as Markdown."""
    return str(Table(title, rows, decimals))


def pose_tables(rows: Rows, paper: str, spreads: Rows | None = None) -> Report:
    """Each kind of score that the rows have, with the paper's if `paper` names a set."""
    rows = {**rows, published.POSE_AUTHORS: published.POSE.get(paper, {})}
    tables = []
    for kind, title in POSE_TITLES.items():
        if scores := {name: row[kind] for name, row in rows.items() if kind in row}:
            tables.append(
                Table(title, scores, 1, {name: row.get(kind, {}) for name, row in (spreads or {}).items()})
            )
    return Report(tables)
