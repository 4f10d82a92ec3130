"""Finding and reading result files."""

from collections.abc import Sequence
from pathlib import Path

from posebox.errors import PoseboxError, reading
from posebox.formats.results import RESULT, Result, read_result
from posebox.report.scores import tabulate_results


def _find(path: Path) -> Result:
    file = next((each for each in (path, path / RESULT, path / "eval" / RESULT) if each.is_file()), None)
    if file is None:
        raise PoseboxError(f"{path}: no {RESULT} there; has the experiment been scored?")
    result = read_result(file)
    with reading(file, "a result", KeyError, TypeError, AttributeError, StopIteration):
        str(tabulate_results([result]))
    model = path / "model"
    if result.model and model.is_symlink() and model.readlink().name != result.model:
        raise PoseboxError(
            f"{path}: it has been trained again since it was scored. Score it again, or name {file} itself."
        )
    return result


def read_results(paths: Sequence[Path]) -> list[Result]:
    """Results that can share a table, each given as its file, its folder or its experiment's folder."""
    first, *others = map(_find, paths)
    for path, result in zip(paths[1:], others, strict=True):
        if result.kind != first.kind or first.runs:
            raise PoseboxError(
                f"{path}: its result ({result.kind}) cannot share a table with {paths[0]}'s ({first.kind})"
            )
    return [first, *others]
