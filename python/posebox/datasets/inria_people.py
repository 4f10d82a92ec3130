"""INRIAPerson's photos of people (Dalal and Triggs, CVPR 2005), as published or in PASCAL VOC's layout."""

import re
from pathlib import Path

import numpy as np

from posebox.datasets import everyday
from posebox.datasets.records import Scene, Splits
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.images import list_images

SOURCE = Source(
    title="INRIAPerson's positives",
    variable="INRIA_PEOPLE",
    page="http://pascal.inrialpes.fr/data/human/",
    layout="Train/pos/, Test/pos/ and Test/annotations/",
    marker="Train/pos",
    other_marker="PICTURES_LABELS_TRAIN",
    names=("inria_person", "INRIAPerson", "INRIAPerson.tar"),
)
# The training photos, the test photos, and the test photos' labels.
_PUBLISHERS = ("Train/pos", "Test/pos", "Test/annotations")
_AS_VOC = (
    "PICTURES_LABELS_TRAIN/PICTURES",
    "PICTURES_LABELS_TEST/PICTURES",
    "PICTURES_LABELS_TEST/ANOTATION",
)
_BOX = re.compile(r"\((\d+), (\d+)\) - \((\d+), (\d+)\)")
_VOC_BOX = re.compile(r"<xmin>(\d+)\D+(\d+)\D+(\d+)\D+(\d+)</ymax>")


def _read_test_scene(image: Path, labels: Path) -> Scene:
    file = next(labels.glob(f"{image.stem}.*"), labels / f"{image.stem}.txt")
    text = file.read_text(encoding="latin-1") if file.is_file() else ""
    boxes = np.array(_BOX.findall(text) or _VOC_BOX.findall(text), float)
    if not len(boxes):
        raise PoseboxError(f"{file}: it should hold the boxes of {image.name}, and is missing or has none")
    return Scene(image, boxes - (1, 1, 0, 0), np.empty((0, 4)))


def read(root: Path) -> Splits[Scene]:
    """The training photos have model-made boxes, since their own leave many people out. A tenth validate."""
    train, test, labels = (
        root / name for name in (_PUBLISHERS if (root / SOURCE.marker).exists() else _AS_VOC)
    )
    by_stem = {image.stem: image for image in list_images(train)}
    scenes = everyday.read_scenes(
        "inria_train_boxes", lambda name: by_stem.get(Path(name).stem, train / name)
    )
    kept = [scene for number, scene in enumerate(scenes) if number % 10]
    return Splits(kept, scenes[::10], [_read_test_scene(image, labels) for image in list_images(test)])
