"""MATLAB files, in which the benchmarks ship their labels."""

import zlib
from pathlib import Path

import h5py
import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from posebox.errors import reading


def read_matrix(path: Path, name: str) -> np.ndarray:
    """One numeric variable of a .mat file, old or v7.3, with its axes as MATLAB shows them."""
    with reading(path, "a MATLAB file", KeyError, IndexError, TypeError, MatReadError, zlib.error):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                return np.asarray(file[name], float).T
        with path.open("rb") as file:
            return np.asarray(loadmat(file, variable_names=[name])[name], float)
