"""Finding and reading result files."""

from collections.abc import Sequence
from pathlib import Path

from posebox.errors import PoseboxError, reading
from posebox.formats.files import read_record
from posebox.report.tables import Result, result_tables

RESULT = "result.json"


def read_results(paths: Sequence[Path]) -> list[Result]:
    """Results that can share a table, each given as its file, its folder or its experiment's folder."""
    results: list[Result] = []
    for path in paths:
        file = next((each for each in (path, path / RESULT, path / "eval" / RESULT) if each.is_file()), None)
        if file is None:
            raise PoseboxError(f"{path}: no {RESULT} there; has the experiment been scored?")
        results.append(read_record(file, "a result"))
        with reading(file, "a result", KeyError, TypeError, AttributeError, StopIteration):
            result_tables(results[-1:])
            first, last = (
                " ".join([each["set"], each.get("protocol", ""), *{"runs", "ablations"} & set(each)]).strip()
                for each in (results[0], results[-1])
            )
        if first != last or (len(results) > 1 and "runs" in results[0]):
            raise PoseboxError(
                f"{file}: its result ({last}) cannot share a table with {paths[0]}'s ({first})"
            )
    return results
