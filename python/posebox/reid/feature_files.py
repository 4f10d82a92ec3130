"""Features to be scored, with their identities and cameras: ours, or another tool's .mat, .npz or .npy."""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError

import numpy as np

from posebox.datasets.market import parse_name
from posebox.datasets.records import DISTRACTOR
from posebox.errors import PoseboxError, reading, some_of
from posebox.formats.annotations import plain_id
from posebox.formats.files import digest, read_text
from posebox.formats.images import list_images
from posebox.formats.matching import match_images
from posebox.formats.matlab import read_variables
from posebox.formats.table import label_column, number_labels, read_rows
from posebox.reid.features import read_features
from posebox.reid.metrics import Labelled

Labels = dict[str, tuple[int, int]]  # the identity and camera, by name
# The usual names of other tools' variables, in lower case and without _. One may begin or end with its role.
_ROLES = {"query": "query|probe|q", "gallery": "gallery|test|g"}
_VARIABLES = {
    "features": "f|feas?|feats?|features?|embeddings?|embs?|descriptors?|x|arr0",
    "names": "names?|filenames?|files|paths?|imgpaths?|imagepaths?|imgnames?|imagenames?",
    "identities": "labels?|p?ids?|personids?|persons?|identity|identities|y",
    "cameras": "cams?|camids?|cameras?|cameraids?",
}


@dataclass(frozen=True)
class Features:
    """What a file holds of the queries, or of the gallery."""

    path: Path
    values: np.ndarray  # N x width, or width x N
    names: Sequence[str] = ()
    labels: np.ndarray | None = None  # N x (identity, camera), if the file has them itself
    model: str | None = None
    is_one_of_two: bool = False  # whether the file has the queries and the gallery apart


def _read_numpy(path: Path) -> dict[str, np.ndarray]:
    errors = (EOFError, zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, TypeError, RuntimeError)
    with reading(path, "numpy's arrays"), path.open("rb") as file:
        try:
            held = np.load(file)
            return {"features": held} if isinstance(held, np.ndarray) else dict(held)
        except (ValueError, *errors) as error:
            if "Object arrays" in str(error):
                raise ValueError(
                    "it holds Python objects, which could run code. Save numbers and text"
                ) from error
            raise ValueError("it is cut short, damaged or of another kind") from error


def _variable(variables: Mapping[str, np.ndarray], kind: str, role: str, path: Path) -> np.ndarray | None:
    """The variable of a kind that is named for this role, or else the one that is named for neither."""
    words = _VARIABLES[kind]
    roles = _ROLES[role]
    for pattern in (f"({roles})({words})|({words})({roles})", words):
        names = [name for name in variables if re.fullmatch(pattern, name.lower().replace("_", ""))]
        if len(names) > 1:
            raise PoseboxError(f"{path}: the {role}'s {kind} could be {names[0]} or {names[1]}")
        if names:
            return variables[names[0]]
    return None


def _whole_numbers(values: np.ndarray, kind: str, path: Path) -> np.ndarray:
    if values.dtype.kind in "OSU":  # each text must get the same number in the other file too
        ids = map(plain_id, _texts(values))
        return np.array([each if isinstance(each, int) else int(digest(each), 16) for each in ids], np.int64)
    if values.dtype.kind not in "iuf" or not (np.abs(values) < 2**53).all() or (values % 1).any():
        raise PoseboxError(f"{path}: its {kind} must be whole numbers")
    return values.astype(np.int64).ravel()


def _texts(values: np.ndarray) -> list[str]:
    """MATLAB pads the rows of a matrix of characters with spaces."""
    cells = values.ravel().tolist()
    return [
        (cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else str(cell)).rstrip()
        for cell in cells
    ]


def _from_variables(variables: Mapping[str, np.ndarray], role: str, path: Path) -> Features:
    values, names, identities, cameras = (_variable(variables, kind, role, path) for kind in _VARIABLES)
    if values is None and len(variables) == 1:
        (values,) = variables.values()
    if values is None:
        raise PoseboxError(
            f"{path}: it has no variable named like features or {role}_f. "
            f"It has {some_of(variables, 12) or 'none'}"
        )
    if values.dtype.kind not in "biuf" or not values.size:
        raise PoseboxError(f"{path}: the {role}'s features must be a matrix of numbers")
    labels = None
    if identities is not None and cameras is not None:
        if identities.size != cameras.size:
            raise PoseboxError(
                f"{path}: the {role} has {identities.size} identities and {cameras.size} cameras"
            )
        labels = np.c_[
            _whole_numbers(identities, "identities", path), _whole_numbers(cameras, "cameras", path)
        ]
    matrix = np.atleast_2d(values)
    with np.errstate(over="ignore"):
        matrix = matrix.reshape(len(matrix), -1).astype(np.float32)
    query, gallery = (_variable(variables, "features", each, path) for each in _ROLES)
    has_both = query is not None and gallery is not None and query is not gallery
    return Features(path, matrix, () if names is None else _texts(names), labels, is_one_of_two=has_both)


def read_any_features(path: Path, role: str, names: Path | None = None) -> Features:
    """A file's features for the role "query" or "gallery".

    `names` names their rows: it is a text file with a name on each line, or the folder of their images.
    """
    suffix = path.suffix.lower()
    if suffix in (".mat", ".npy", ".npz"):
        found = _from_variables(read_variables(path) if suffix == ".mat" else _read_numpy(path), role, path)
    else:
        own_names, values, model = read_features(path)
        found = Features(path, values, own_names, model=model)
    if names is None:
        return found
    if names.is_dir():
        return replace(found, names=[image.name for image in list_images(names)], labels=None)
    lines = map(str.strip, read_text(names, "a list of names").split("\n"))
    return replace(found, names=[*filter(None, lines)], labels=None)


def read_labels(path: Path) -> Labels:
    """Identities and cameras from a CSV with the columns name, person and camera."""
    rows = read_rows(path, ("name", "person", "camera"))
    identities = number_labels(label_column(rows, "person"))
    cameras = number_labels(label_column(rows, "camera"))
    labels: Labels = {}
    for row, identity, camera in zip(rows, identities, cameras, strict=True):
        if labels.setdefault(row.text("name"), (identity, camera)) != (identity, camera):
            raise PoseboxError(f"{row.place}: {row.text('name')} already has other labels")
    return labels


def _look_up(found: Features, labels: Labels) -> np.ndarray:
    """Each row's labels: those of just its name, or else of the CSV's name that matches it."""
    pairs = {row: labels[name] for row, name in enumerate(found.names) if name in labels}
    if len(pairs) < len(found.names):
        images = [Path(name.replace("\\", "/")) for name in found.names]
        for name, rows in match_images(labels, images, found.path).items():
            for row in rows:
                pairs.setdefault(row, labels[str(name)])
    if missing := [name for row, name in enumerate(found.names) if row not in pairs]:
        raise PoseboxError(f"{found.path}: the CSV has no row for {some_of(missing)}")
    return np.array([pairs[row] for row in range(len(found.names))])


def _labels_of(found: Features, labels: Labels | None) -> np.ndarray:
    if labels is not None and found.names:
        return _look_up(found, labels)
    if labels is None and found.labels is not None:
        return found.labels
    if found.names:
        return np.array([parse_name(name, found.path) for name in found.names])
    raise PoseboxError(
        f"{found.path}: its features have neither names, nor identities and cameras. Name their rows with "
        "--names, or give --labels a CSV with a row for each query and then one for each crop of the gallery"
    )


def _labelled(found: Features, labels: np.ndarray) -> Labelled:
    values = found.values
    if len(values) != len(labels) == values.shape[1]:  # MATLAB's habit is a column for each image
        values = np.ascontiguousarray(values.T)
    if len(values) != len(labels):
        raise PoseboxError(
            f"{found.path}: {len(labels)} names or labels, and features of shape {values.shape}"
        )
    if not np.isfinite(np.einsum("ij,ij->i", values, values)).all():
        raise PoseboxError(f"{found.path}: some of its features are not finite")
    return Labelled(values, labels[:, 0], labels[:, 1])


def _counted_from_1(labels: np.ndarray) -> np.ndarray:
    identities, cameras = labels.T
    return np.c_[np.where(identities >= 0, identities + 1, identities), cameras]


def label_pair(query: Features, gallery: Features, labels: Labels | None = None) -> tuple[Labelled, Labelled]:
    """Features that can be compared, labelled by the CSV's rows, their own labels, or their names."""
    are_named = bool(query.names or gallery.names)
    if labels and not are_named and len(labels) == len(query.values) + len(gallery.values):
        q_labels, g_labels = np.split(np.array(list(labels.values())), [len(query.values)])
    else:
        q_labels = _labels_of(query, labels)
        g_labels = _labels_of(gallery, labels)
    if (q_labels[:, 0] == DISTRACTOR).any():
        if query.labels is None:
            raise PoseboxError(
                f"{query.path}: a query has the identity 0000, which in Market-1501's names marks a "
                "distractor and matches nobody. Count people from 0001, or give --labels"
            )
        # Market-1501 has no query for its distractors, so this tool counts its people from 0.
        q_labels = _counted_from_1(q_labels)
        g_labels = _counted_from_1(g_labels)
    pair = _labelled(query, q_labels), _labelled(gallery, g_labels)
    q_width, g_width = (each.features.shape[1] for each in pair)
    if q_width != g_width:
        raise PoseboxError(f"{query.path} is {q_width} wide and {gallery.path} is {g_width} wide")
    return pair
