"""Features files: HDF5 with the data sets `names` and `features`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from posebox.datasets.market import parse_name
from posebox.errors import PoseboxError, reading
from posebox.formats.files import VERSION, check_version, name_parts, replacing, require_space
from posebox.formats.table import number_labels, read_rows
from posebox.reid.metrics import Labelled

Labels = dict[str, tuple[int, int]]


@contextmanager
def new_features(path: Path, model: str, rows: int, width: int) -> Iterator[h5py.File]:
    """An empty features file, which appears when the block ends."""
    with replacing(path) as partial:
        require_space(path.parent, (rows + 16) * (4 * width + 1024), path.name)  # HDF5 fails badly if not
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
    errors = (KeyError, TypeError, AttributeError, RuntimeError)
    with reading(path, "HDF5 with names and features", *errors), h5py.File(path) as file:
        check_version(path, file.attrs.get("version", VERSION))
        names, shape = len(file["names"]), file["features"].shape
        if len(shape) != 2 or shape[0] != names or not all(shape):
            raise PoseboxError(f"{path}: {names} names, and features of shape {shape}")
        yield file


def texts(column: h5py.Dataset) -> list[str]:
    """A data set of names."""
    return list(column.asstr("utf-8", "surrogateescape")[()])


def read_block(path: Path, rows: slice) -> np.ndarray:
    """Some rows of the features."""
    with open_features(path) as file:
        features = np.asarray(file["features"][rows], np.float32)
        if len(bad := np.flatnonzero(~np.isfinite(np.einsum("ij,ij->i", features, features)))):
            raise PoseboxError(f"{path}: the features of {texts(file['names'])[rows][bad[0]]} are not finite")
    return features


def read_features(path: Path) -> tuple[list[str], np.ndarray, str | None]:
    """The names, the features, and their model's fingerprint if the file has one."""
    with open_features(path) as file:
        names, model = texts(file["names"]), file.attrs.get("model")
    return names, read_block(path, slice(None)), model


def read_labels(path: Path) -> Labels:
    """Identities and cameras from a CSV with the columns name, person and camera."""
    rows = read_rows(path, ("name", "person", "camera"))
    labels: Labels = {}
    for row, pair in zip(
        rows, zip(number_labels(rows, "person"), number_labels(rows, "camera"), strict=True), strict=True
    ):
        if labels.setdefault(row.text("name"), pair) != pair:
            raise PoseboxError(f"{row.place}: {row.text('name')} already has other labels")
    return labels


def _label(path: Path, names: list[str], features: np.ndarray, labels: Labels | None) -> Labelled:
    if labels is not None and (missing := [name for name in names if name not in labels]):
        raise PoseboxError(f"{path}: the CSV has no row for {missing[0]}")
    pairs = [parse_name(name, path) if labels is None else labels[name] for name in names]
    return Labelled(features, *np.array(pairs).T)


def read_pair(query: Path, gallery: Path, labels: Labels | None = None) -> tuple[Labelled, Labelled]:
    """Two features files that can be compared, labelled by the CSV's rows or else by their names."""
    (q_names, q_features, q_model), (g_names, g_features, g_model) = (
        read_features(query),
        read_features(gallery),
    )
    if q_features.shape[1] != g_features.shape[1]:
        raise PoseboxError(
            f"{query} is {q_features.shape[1]} wide and {gallery} is {g_features.shape[1]} wide"
        )
    if q_model and g_model and q_model != g_model:
        raise PoseboxError(f"{query} and {gallery} come from different models ({q_model}, {g_model})")
    return _label(query, q_names, q_features, labels), _label(gallery, g_names, g_features, labels)


def require_matches(ranks: list[np.ndarray], source: object) -> list[np.ndarray]:
    """Refuse queries that nothing could match, since any rule for them changes the score."""
    if unmatched := [row for row, each in enumerate(ranks) if not len(each)]:
        raise PoseboxError(
            f"{source}: {len(unmatched)} of {len(ranks)} queries have no match from another camera in the "
            f"gallery; the first is number {unmatched[0] + 1}"
        )
    return ranks


def features_of(path: Path, images: Sequence[Path]) -> np.ndarray:
    """A file's features of some images, whose names there must end in their folder and their own name."""
    names, features, _ = read_features(path)
    rows = {name_parts(name)[-2:]: row for row, name in enumerate(names)}
    if missing := [image for image in images if image.parts[-2:] not in rows]:
        raise PoseboxError(f"{path}: it has no features for {'/'.join(missing[0].parts[-2:])}")
    return features[[rows[image.parts[-2:]] for image in images]]
