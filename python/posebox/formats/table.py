"""CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from posebox.errors import PoseboxError, reading
from posebox.formats.files import read_text

# A cell whose point cannot be one for thousands.
_DECIMAL_POINT = re.compile(r"[;\t] *-?(\d+\.(\d{1,2}|\d{4,})|(0|\d{4,})\.\d+) *([;\t]|$)", re.MULTILINE)


@dataclass(frozen=True)
class Row:
    """One line's cells, by their lower-case headings."""

    place: str  # file:line
    cells: dict[str, str]
    doubtful: str  # the mark that, in this file, could be one for thousands

    def text(self, column: str) -> str:
        """A cell that must not be empty."""
        if not self.cells.get(column):
            raise PoseboxError(f"{self.place}: this row has no {column}")
        return self.cells[column]

    def number(self, column: str) -> float:
        """A cell with a decimal point or comma; NaN if it is empty."""
        cell = self.cells.get(column.lower(), "")
        if self.doubtful and re.fullmatch(rf"-?[1-9]\d{{0,2}}[{self.doubtful}]\d{{3}}", cell):
            mark = "comma" if self.doubtful == "," else "point"
            raise PoseboxError(
                f"{self.place}: the {mark} in {column}'s '{cell}' could mark decimals or thousands"
            )
        try:
            return math.nan if cell.upper() in ("", "NA", "N/A", "NULL") else float(cell.replace(",", "."))
        except ValueError:
            raise PoseboxError(f"{self.place}: {column} must be a number, not '{cell}'") from None


def read_rows(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows that are not blank, below the first that has these headings."""
    text, wanted = read_text(path, "a CSV"), [column.lower() for column in columns]
    nearest = wanted
    with reading(path, "a CSV", csv.Error):
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            lines = ([cell.strip() for cell in line] for line in reader)
            for line in lines:
                header = ["_".join(cell.lower().split()) for cell in line]
                if missing := [column for column in wanted if "_".join(column.split()) not in header]:
                    nearest = min(nearest, missing, key=len)
                    continue
                names = {"_".join(column.split()): column for column in wanted}
                header = [names.get(name, name) for name in header]
                rows = ((reader.line_num, cells) for cells in lines if any(cells) and cells != line)
                doubtful = "," if delimiter == "," else "" if _DECIMAL_POINT.search(text) else "."
                return [_row(f"{path}:{number}", header, cells, doubtful) for number, cells in rows]
    raise PoseboxError(f"{path}: no header row with the columns {', '.join(nearest)}")


def _row(place: str, header: list[str], cells: list[str], doubtful: str) -> Row:
    if any(cells[len(header) :]):
        raise PoseboxError(f"{place}: this row has more cells than the header; is a comma not in quotes?")
    return Row(place, dict(zip(header, cells, strict=False)), doubtful)


def number_labels(rows: list[Row], column: str) -> list[int]:
    """A positive number for each label but -1. 0007, 7 and 7.0 are one, as spreadsheets change them."""
    cells = [row.text(column) for row in rows]
    numeric = [bool(re.fullmatch(r"-?\d+([.,]\d+)?([eE][+-]?\d+)?", cell)) for cell in cells]
    if any(is_number and cell != "-1" for is_number, cell in zip(numeric, cells, strict=True)) and not all(
        numeric
    ):
        odd = rows[numeric.index(False)]
        raise PoseboxError(f"{odd.place}: the {column} '{odd.text(column)}' is not a number, and others are")
    values = (
        Decimal(cell.replace(",", ".")) if is_number else cell
        for is_number, cell in zip(numeric, cells, strict=True)
    )
    numbers: dict[object, int] = {-1: -1}
    return [numbers.setdefault(value, len(numbers)) for value in values]
