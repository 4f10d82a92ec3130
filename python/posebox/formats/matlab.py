"""MATLAB files, in which the benchmarks ship their labels."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from posebox.errors import reading

_ERRORS = (KeyError, IndexError, TypeError, NotImplementedError, zlib.error)


def _load(path: Path, **options: object) -> dict:
    """The variables of a file that is older than v7.3."""
    from scipy.io.matlab import MatReadError, loadmat  # slow to import, and most commands read no such file

    with reading(path, "a MATLAB file", MatReadError), path.open("rb") as file:
        return loadmat(file, **options)


def read_structs(path: Path, name: str = "") -> list[dict]:
    """A struct array of a .mat file that is older than v7.3: the named one, or else the first."""
    with reading(path, "a MATLAB file", *_ERRORS):
        variables = _load(path, simplify_cells=True)
        return as_list(variables[name or [each for each in variables if each[0] != "_"][0]])  # noqa: RUF015


def as_list(structs: dict | list[dict]) -> list[dict]:
    """MATLAB does not tell one struct from an array of one."""
    return [structs] if isinstance(structs, dict) else list(structs)


def read_strings(path: Path, name: str) -> list[str]:
    """A cell array of text, from a .mat file that is older than v7.3."""
    with reading(path, "a MATLAB file", *_ERRORS):
        return [*map(str, np.ravel(_load(path, simplify_cells=True)[name]))]


def _first(variables: Mapping, names: Sequence[str]) -> np.ndarray:
    return np.asarray(variables[next((name for name in names if name in variables), names[0])], float)


def read_matrix(path: Path, *names: str) -> np.ndarray:
    """The first of these numeric variables that a .mat file has, old or v7.3, with MATLAB's order of axes."""
    with reading(path, "a MATLAB file", *_ERRORS):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                return _first(file, names).T
        return _first(_load(path, variable_names=names), names)
