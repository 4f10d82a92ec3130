"""Scores as Markdown tables, which read as well in a terminal as in the docs."""

from collections.abc import Mapping, Sequence
from typing import Any

from posebox.report import published

Rows = Mapping[str, Mapping[str, float]]
Result = Mapping[str, Any]
_POSE = {"buffy_pcp": "Buffy PCP", "pcp": "Strict PCP", "pdj": "PDJ at 0.2"}
_HEADINGS = {"map": "mAP (trapezoid)", "map_step": "mAP (step)", "fc map": "fc mAP", "pckh": "PCKh"}


def markdown(lines: list[list[str]], text_columns: int = 1) -> str:
    """A table whose first line is its heading. Columns after the text ones are aligned right."""
    columns, lines = [], [[" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines]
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


def pose_tables(rows: Mapping[str, Mapping[str, Any]], paper: str) -> str:
    """Each kind of score that the rows have, with the paper's if `paper` names a set."""
    rows = {**rows, "Chen and Yuille": published.POSE.get(paper, {})}
    kinds = {
        title: {name: row[key] for name, row in rows.items() if key in row} for key, title in _POSE.items()
    }
    return "\n\n".join(table(title, each, 1) for title, each in kinds.items() if each)


def _row_name(result: Result) -> str:
    """The experiment. A partial run, a changed schedule or other labels say so."""
    training = result["training"]
    notes, data = (
        [result.get("name") or training.get("experiment", "model").rpartition("/")[2]],
        _data(result),
    )
    if training.get("iterations") != training.get("full_iterations"):
        notes.append(f"{training['iterations']} of {training['full_iterations']} iterations")
    notes += [name.replace("_", "-") for name in ("extended", "person_centric") if data.get(name)]
    return ", ".join(notes + ["PARTIAL"] * bool(result["partial"]))


def _data(result: Result) -> dict:
    return result["training"].get("settings", {}).get("data", {})


def _reid_tables(named: Mapping[str, Result]) -> str:
    first = next(iter(named.values()))
    rows = {f"{name} ({blob})": row for name, each in named.items() for blob, row in each["scores"].items()}
    protocol = first.get("protocol", "")
    if not protocol.startswith("labeled") and "767" not in protocol:  # the paper has neither
        cited = (
            row
            for each in named.values()
            for row in each["training"].get("settings", {}).get("paper_rows", [])
        )
        rows |= published.reid_rows(first["set"], [*cited], rows)
    return table(protocol.capitalize() or "Single query", rows, 2)


def _ablation_tables(runs: Mapping[str, Result]) -> str:
    """Each run's own descriptor, and then its others."""
    rows = {}
    for name, run in runs.items():
        own = next(iter(run["scores"].values()))
        row = {column: own[column] for column in ("rank1", "rank5", "map")}
        fc = {f"fc {column}": run["scores"].get("fc", {}).get(column) for column in ("rank1", "map")}
        rows[_row_name({**run, "name": name})] = row | fc
    name, full = next(iter(runs.items()))
    return f"{table('Single query', rows, 1)}\n\n{_reid_tables({_row_name({**full, 'name': name}): full})}"


def _agreement_tables(named: Mapping[str, Result]) -> str:
    scores = {name: each["scores"] for name, each in named.items()}
    last = [*scores.values()][-1]
    rows = {name: each["pckh"] for name, each in scores.items()} | {
        "one constant pose": last["constant_pckh"]
    }
    return "\n\n".join(
        [
            table("PCKh", rows, 1),
            table("Confidence", last["by_confidence"], 1),
            table("Legs cut off", last["cut_off"], 2),
        ]
    )


def named_results(results: Sequence[Result]) -> dict[str, Result]:
    """By the names of their rows. Namesakes are numbered."""
    names = [*map(_row_name, results)]
    return {
        f"{n} #{names[: i + 1].count(n)}" if names.count(n) > 1 else n: results[i]
        for i, n in enumerate(names)
    }


def result_tables(results: Sequence[Result]) -> str:
    """The scores of some result files of one kind, beside the paper's."""
    first, named = results[0], named_results(results)
    paper = "" if _data(first).get("person_centric") else first["set"]
    if "ablations" in first:
        rows = {
            f"{name}: {row}": pcp for name, each in named.items() for row, pcp in each["ablations"].items()
        }
        rows |= {f"Chen and Yuille: {row}": pcp for row, pcp in published.ABLATIONS.items() if paper == "lsp"}
        text = table("Strict PCP", rows, 1)
    elif "runs" in first:
        text = _ablation_tables(first["runs"])
    elif "pckh" in first["scores"]:
        text = _agreement_tables(named)
    elif "pcp" in first["scores"]:
        text = pose_tables({name: each["scores"] for name, each in named.items()}, paper)
    else:
        text = _reid_tables(named)
    caveats = dict.fromkeys(each["partial"] for each in results if each["partial"])
    return text + "".join(f"\n\nNot a benchmark's score: {caveat}." for caveat in caveats)
