"""Whether two descriptors are of one person: same.json, which is no part of its model's fingerprint.

Strangers look more alike on some cameras than on others. So a query must be more similar to a match, the more
similar it is to the gallery as a whole.
"""

from pathlib import Path

import numpy as np
from msgspec import Struct, to_builtins

from posebox.formats.files import read_record, write_record
from posebox.formats.model import SAME, digest_model
from posebox.settings import load_settings

FALSE_MATCHES = 0.2  # the percentage of held-out pairs of strangers that pass the threshold
LEAST_PEOPLE = 10
SLOPE = 1.25  # what each unit of a query's mean similarity to the gallery adds to the threshold
# That mean counts up to this. A higher one more likely means a gallery of few people, the query's among them.
MOST_ALIKE = 0.22


class Threshold(Struct, frozen=True):
    """The cosine similarity that a match needs in a gallery whose people are unlike the query."""

    model: str  # the fingerprint of the model that it was measured on
    similarity: float
    people: int  # on whom it was measured; the model did not train on them

    def distances(self, queries: np.ndarray, gallery_mean: np.ndarray) -> np.ndarray:
        """For each query, the greatest distance of a match."""
        needed = self.similarity + _allowance(queries, gallery_mean)
        return np.sqrt(2 - 2 * needed.clip(-1, 0.999))


def _allowance(queries: np.ndarray, gallery_mean: np.ndarray) -> np.ndarray:
    return SLOPE * (queries @ gallery_mean).clip(0, MOST_ALIKE)


def write_threshold(folder: Path, features: np.ndarray, identities: np.ndarray) -> Threshold:
    """Measure a model's threshold on the descriptors of people whom it did not train on, and keep it."""
    margins = features @ features.T - _allowance(features, features.mean(0))[:, None]
    similarity = np.percentile(margins[identities[:, None] != identities], 100 - FALSE_MATCHES)
    threshold = Threshold(digest_model(folder), round(float(similarity), 4), len(set(identities.tolist())))
    write_record(folder / SAME, to_builtins(threshold))
    return threshold


def read_threshold(folder: Path) -> Threshold | None:
    """That of the model in a folder; None if it has none, or if the model has changed since."""
    path = folder / SAME
    if not path.exists():
        return None
    threshold = load_settings(Threshold, read_record(path, "a threshold"), path, "field")
    return threshold if threshold.model == digest_model(folder) else None
