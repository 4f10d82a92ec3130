"""CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from posebox.errors import PoseboxError, reading, some_of

# A cell whose point cannot be one for thousands.
_DECIMAL_POINT = re.compile(r"[;\t] *-?(\d+\.(\d{1,2}|\d{4,})|(0|\d{4,})\.\d+) *([;\t\r]|$)", re.MULTILINE)
_NUMBER = re.compile(r"-?\d{1,30}([.,]\d+)?([eE][+-]?\d{1,2})?")
_BLANKS = ("", "NA", "N/A", "NULL", "NONE")


@dataclass(frozen=True)
class Row:
    """One line's cells, by their headings in lower case, with _ for a space."""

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
        cell = self.cells.get(column, "")
        if self.doubtful and re.fullmatch(rf"-?[1-9]\d{{0,2}}[{self.doubtful}]\d{{3}}", cell):
            mark = "comma" if self.doubtful == "," else "point"
            raise PoseboxError(
                f"{self.place}: the {mark} in {column}'s '{cell}' could mark decimals or thousands"
            )
        try:
            return math.nan if cell.upper() in _BLANKS else float(cell.replace(",", "."))
        except ValueError:
            raise PoseboxError(f"{self.place}: {column} must be a number, not '{cell}'") from None


def heading(cell: str) -> str:
    """A column's name in lower case, with _ for a space."""
    return "_".join(cell.lower().split())


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The number and cells of each line that is not blank."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for line in reader:
        cells = [cell.strip() for cell in line]
        if any(cells):
            yield reader.line_num, cells


def _doubtful_mark(text: str, delimiter: str) -> str:
    if delimiter == ",":
        return ","
    return "" if _DECIMAL_POINT.search(text) else "."


def _row(place: str, header: list[str], cells: list[str], doubtful: str) -> Row:
    if any(cells[len(header) :]):
        raise PoseboxError(f"{place}: this row has more cells than the header; is a comma not in quotes?")
    padded = cells + [""] * len(header)
    return Row(place, dict(zip(header, padded, strict=False)), doubtful)


def read_rows(path: Path, *choices: Sequence[str], rename: Callable[[str], str] = heading) -> list[Row]:
    """The rows below the first that has all the headings of one of the choices.

    `rename` turns a heading as the file has it into the name by which it is asked for.
    """
    nearest = list(choices[0])
    with reading(path, "a CSV", csv.Error):
        text = path.read_bytes().decode("utf-8-sig")  # a name in quotes keeps its carriage return
        for delimiter in ",;\t":
            lines = _lines(text, delimiter)
            for number, top in lines:
                header = [rename(cell) for cell in top]
                lacks = [[column for column in columns if column not in header] for columns in choices]
                if all(lacks):
                    nearest = min(nearest, *lacks, key=len)
                    continue
                plain = [heading(cell) for cell in top]
                if any(
                    set(columns) <= set(plain) for columns in choices
                ):  # then no other name displaces them
                    header = [own if name in plain else name for name, own in zip(header, plain, strict=True)]
                if twice := [column for column in choices[lacks.index([])] if header.count(column) > 1]:
                    raise PoseboxError(f"{path}:{number}: more than one column is the {twice[0]}")
                doubtful = _doubtful_mark(text, delimiter)
                return [_row(f"{path}:{n}", header, cells, doubtful) for n, cells in lines if cells != top]
    raise PoseboxError(f"{path}: no header row with the columns {some_of(nearest, 6)}")


def plain_label(cell: str) -> str:
    """A label in one spelling. 0007, 7 and 7.0 are the same, since spreadsheets turn one into another."""
    if not _NUMBER.fullmatch(cell):
        return cell
    return f"{Decimal(cell.replace(',', '.')).normalize():f}"


def number_labels(labels: Iterable[str]) -> list[int]:
    """A positive number for each distinct label, but -1 for -1."""
    numbers = {"-1": -1}
    return [numbers.setdefault(plain_label(label), len(numbers)) for label in labels]


def label_column(rows: list[Row], column: str) -> list[str]:
    """A column of labels. Text among numbers is refused, as it is likely a spreadsheet's #REF! or a date."""
    cells = [row.text(column) for row in rows]
    words = [row for row, cell in zip(rows, cells, strict=True) if not _NUMBER.fullmatch(cell)]
    if words and any(_NUMBER.fullmatch(cell) and cell != "-1" for cell in cells):
        odd = words[0]
        raise PoseboxError(f"{odd.place}: the {column} '{odd.text(column)}' is not a number, and others are")
    return cells


def csv_line(cells: Iterable[object]) -> str:
    """One line of a CSV, with its line feed."""
    text = io.StringIO()
    csv.writer(text).writerow(cells)  # which quotes the characters of its own line ending, \r\n
    return text.getvalue().removesuffix("\r\n") + "\n"
