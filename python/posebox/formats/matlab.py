"""MATLAB files, in which the benchmarks ship their labels."""

import faulthandler
import os
import zlib
from collections.abc import Mapping, Sequence
from concurrent import futures
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from posebox.errors import reading

_ERRORS = (KeyError, IndexError, TypeError, NotImplementedError, zlib.error)
_START = "fork" if hasattr(os, "fork") else "spawn"  # any other runs the caller's script again


def _load_here(path: Path, **options: object) -> dict:
    """The variables of a file that is older than v7.3."""
    from scipy.io.matlab import MatReadError, loadmat  # slow to import, and most commands read no such file

    with reading(path, "a MATLAB file", MatReadError), path.open("rb") as file:
        return loadmat(file, **options)


def _load(path: Path, **options: Any) -> dict:
    """`_load_here` in a process of its own, since some damage to a file crashes scipy's reader."""
    import scipy.io  # noqa: F401, so that a forked process has it already

    with (
        futures.ProcessPoolExecutor(1, get_context(_START), faulthandler.disable) as pool,
        reading(path, "a MATLAB file"),
    ):
        try:
            return pool.submit(_load_here, path, **options).result()
        except (futures.BrokenExecutor, ArithmeticError, NameError) as error:
            raise ValueError("it is damaged") from error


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
    import h5py  # slow to import, as scipy is

    with reading(path, "a MATLAB file", *_ERRORS):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                return _first(file, names).T
        return _first(_load(path, variable_names=names), names)


def _from_hdf5(file: Any, variable: Any) -> np.ndarray:
    """A variable of a v7.3 file. Text is stored there as numbers, and a cell array as references."""
    kind = variable.attrs.get("MATLAB_class")
    values = np.asarray(variable).T
    if kind == b"char":
        return np.array(["".join(map(chr, row)) for row in values])
    if kind == b"cell":
        return np.array([_from_hdf5(file, file[cell]).ravel()[0] for cell in values.ravel()])
    return values


def read_variables(path: Path) -> dict[str, np.ndarray]:
    """The matrices and lists of text of a .mat file, old or v7.3."""
    import h5py

    with reading(path, "a MATLAB file", *_ERRORS):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                arrays = {name: each for name, each in file.items() if isinstance(each, h5py.Dataset)}
                return {name: _from_hdf5(file, each) for name, each in arrays.items()}
        variables = _load(path, squeeze_me=True)
        return {name: np.asarray(value) for name, value in variables.items() if name[0] != "_"}
