"""model.json as typed records, and a model's fingerprint."""

import json
import shutil

import pytest

from helpers import ROOT
from posebox import Embedder, PoseboxError, PoseEstimator
from posebox.formats.model import RECORD, save_record
from posebox.pose.record import read_pose_model
from posebox.reid.features import read_features
from posebox.reid.record import read_reid_model
from posebox.resources import MODELS

SAMPLE = ROOT / "tests/samples/1"


def holds(whole, part):
    """Whether all that one JSON value says is in another, which may also state defaults."""
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    return whole == part


@pytest.mark.parametrize(
    ("read", "folder"),
    [
        (read_pose_model, MODELS / "flic"),
        (read_pose_model, MODELS / "pedestrian"),
        (read_pose_model, SAMPLE / "reid/pose"),
        (read_reid_model, MODELS / "market"),
        (read_reid_model, SAMPLE / "reid"),
    ],
)
def test_an_old_record_opens_whole(tmp_path, read, folder):
    save_record(tmp_path, read(folder)[1])
    assert holds(*(json.loads((each / RECORD).read_text()) for each in (tmp_path, folder)))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda record: record.pop("search"), "'search' is missing"),
        (lambda record: record.update(person_height="tall"), "person_height must be a number"),
        (lambda record: record["centres"].pop(), "centres do not fit"),
        (lambda record: record["weights"].pop(), "weights do not fit"),
        (lambda record: record["skeleton"]["parents"].reverse(), "not a tree"),
    ],
)
def test_a_damaged_record_is_refused_by_name(tmp_path, edit, cause):
    record = json.loads((SAMPLE / "reid/pose" / RECORD).read_text())
    edit(record)
    (tmp_path / RECORD).write_text(json.dumps(record))
    with pytest.raises(PoseboxError, match=f"{RECORD}: .*{cause}"):
        PoseEstimator(tmp_path)


def test_the_stamp_follows_the_pose_model_and_the_first_releases_is_accepted(tmp_path):
    folder = shutil.copytree(SAMPLE / "reid", tmp_path / "model")
    embedder, old_stamp = Embedder(folder), read_features(SAMPLE / "features.h5")[2]
    stamp = embedder.stamp()
    assert stamp != old_stamp and embedder.accepts(stamp) and embedder.accepts(old_stamp)
    assert not embedder.accepts(embedder.stamp("another_blob"))
    (folder / "pose" / RECORD).write_text((folder / "pose" / RECORD).read_text() + " ")
    assert not Embedder(folder).accepts(stamp)
