"""Features files: HDF5 with the data sets `names` and `features`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from posebox.errors import PoseboxError, reading
from posebox.formats.files import VERSION, check_version, replacing, require_space
from posebox.formats.matching import match_images


@contextmanager
def new_features(path: Path, model: str, rows: int, width: int) -> Iterator[h5py.File]:
    """An empty features file, which appears when the block ends."""
    with replacing(path) as partial:
        require_space(partial.parent, (rows + 16) * (4 * width + 1024), path.name)  # HDF5 fails badly if not
        with h5py.File(partial, "w", rdcc_nbytes=0) as file:
            file.attrs.update(version=VERSION, model=model)
            yield file


def write_features(path: Path, names: Sequence[str], features: np.ndarray, model: str) -> None:
    """Write features, with the fingerprint of what made them."""
    with new_features(path, model, *features.shape) as file:
        file.create_dataset("names", data=[*map(os.fsencode, names)], dtype=h5py.string_dtype())
        file.create_dataset("features", data=features)


@contextmanager
def open_features(path: Path) -> Iterator[h5py.File]:
    """A features file whose data sets fit each other."""
    with reading(path, "HDF5 with names and features", KeyError, TypeError, AttributeError, RuntimeError):
        path.open("rb").close()  # for a plain error if it is not there
        if not h5py.is_hdf5(path):
            raise ValueError("it is a file of another kind")
        try:
            file = h5py.File(path)
        except OSError as error:
            raise ValueError("it is cut short or damaged, or another program is writing it") from error
        with file:
            check_version(path, file.attrs.get("version", VERSION))
            if missing := [name for name in ("names", "features") if name not in file]:
                raise KeyError(missing[0])
            count = len(file["names"])
            shape = file["features"].shape
            if len(shape) != 2 or shape[0] != count or not shape[1] or not (count or "files" in file):
                raise PoseboxError(f"{path}: {count} names, and features of shape {shape}")
            yield file


def texts(column: h5py.Dataset) -> list[str]:
    """A data set of names."""
    return list(column.asstr("utf-8", "surrogateescape")[()])


def read_block(path: Path, rows: slice) -> np.ndarray:
    """Some rows of the features."""
    with open_features(path) as file:
        features = np.asarray(file["features"][rows], np.float32)
        bad = np.flatnonzero(~np.isfinite(np.einsum("ij,ij->i", features, features)))
        if len(bad):
            raise PoseboxError(f"{path}: the features of {texts(file['names'])[rows][bad[0]]} are not finite")
    return features


def read_features(path: Path) -> tuple[list[str], np.ndarray, str | None]:
    """The names, the features, and their model's fingerprint if the file has one."""
    with open_features(path) as file:
        names = texts(file["names"])
        model = file.attrs.get("model")
    return names, read_block(path, slice(None)), model


def require_matches(ranks: list[np.ndarray], source: object) -> list[np.ndarray]:
    """Refuse queries that nothing could match, since any rule for them changes the score."""
    if unmatched := [row for row, each in enumerate(ranks) if not len(each)]:
        raise PoseboxError(
            f"{source}: {len(unmatched)} of {len(ranks)} queries have no match from another camera in the "
            f"gallery; the first is number {unmatched[0] + 1}"
        )
    return ranks


def features_of(path: Path, images: Sequence[Path]) -> np.ndarray:
    """A file's features of some images, which are matched to its names."""
    names, features, _ = read_features(path)
    matches = match_images(names, images, path)
    rows = {index: row for row, name in enumerate(names) for index in matches.get(name, ())}
    if missing := [image for index, image in enumerate(images) if index not in rows]:
        raise PoseboxError(f"{path}: it has no features for {'/'.join(missing[0].parts[-2:])}")
    return features[[rows[index] for index in range(len(images))]]
