"""CUHK03 (Li, Zhao, Xiao and Wang, CVPR 2014), and the 767/700 protocol of Zhong et al. (CVPR 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from posebox.datasets.records import Crop, ReidSet
from posebox.datasets.source import Source, once
from posebox.errors import PoseboxError, reading
from posebox.formats.files import digest_files
from posebox.formats.images import list_images, write_image
from posebox.formats.matlab import read_matrix, read_strings

SOURCE = Source(
    title="CUHK03",
    variable="CUHK03",
    page="https://www.ee.cuhk.edu.hk/~xgwang/CUHK_identification.html",
    layout="cuhk-03.mat",
    marker="cuhk-03.mat",
    names=("cuhk03_release", "cuhk03_release.zip", "cuhk03"),
)
PEOPLE, CLASSIC_PAIRS, SLOTS = 1467, 3, 5  # the classic protocol has only the first three pairs of cameras
_ERRORS = (KeyError, TypeError, IndexError)


def _identity(pair: int, person: int) -> int:
    return 1000 * pair + person


def _images(path: Path, boxes: str) -> Iterator[tuple[str, np.ndarray]]:
    """Named as the 767/700 protocol's lists name them: the pair of cameras, person, camera and slot."""
    with reading(path, "cuhk-03.mat", *_ERRORS), h5py.File(path) as file:
        for pair, reference in enumerate(file[boxes][0], 1):
            for (slot, person), image in np.ndenumerate(file[reference][()]):
                if (pixels := file[image][()].T).ndim == 3 and pixels.size:
                    name = f"{pair}_{person + 1:03d}_{slot // SLOTS + 1}_{slot + 1:02d}.png"
                    yield name, pixels[..., ::-1].astype(np.uint8)


@dataclass(frozen=True)
class Cuhk03:
    """One kind of box, detected or labeled."""

    root: Path
    boxes: str
    crops: list[Crop]

    @classmethod
    def read(cls, root: Path, boxes: str, scratch: Path) -> "Cuhk03":
        """The first reading writes the images out as PNG files."""

        def write(folder: Path) -> None:
            for name, image in _images(root / SOURCE.marker, boxes):
                write_image(folder / name, image)

        paths = list_images(once(scratch / f"{boxes}-{digest_files([root / SOURCE.marker])}", write))
        fields = ([*map(int, path.stem.split("_"))] for path in paths)
        return cls(
            root, boxes, [Crop(p, _identity(*f[:2]), f[2]) for p, f in zip(paths, fields, strict=True)]
        )

    @property
    def caveat(self) -> str:
        """Why, if so, this is not the published file."""
        people = len({crop.identity for crop in self.crops})
        return "" if people == PEOPLE else f"{people} people, where CUHK03 has {PEOPLE}"

    def classic(self, split: int) -> ReidSet:
        """A split's test people, from the first camera to the second. As many again are left out."""
        path = self.root / SOURCE.marker
        with reading(path, "cuhk-03.mat", *_ERRORS), h5py.File(path) as file:
            if split > len(splits := file["testsets"][0]):
                raise PoseboxError(f"{path}: it has {len(splits)} splits, so SPLITS can be no more")
            test = {_identity(*each) for each in file[splits[split - 1]][()].T.astype(int).tolist()}
        others = sorted(
            {c.identity for c in self.crops if c.identity < _identity(CLASSIC_PAIRS + 1, 0)} - test
        )
        train = set(np.random.default_rng(split).permutation(others)[len(test) :].tolist())
        query, gallery = (
            [c for c in self.crops if c.identity in test and c.camera == each] for each in (1, 2)
        )
        crops = [crop for crop in self.crops if crop.identity in train]
        people = f"CUHK03's split {split}"
        return ReidSet(
            crops, query, gallery, self.caveat, variant=self.boxes, people=people, single_shot=True
        )

    def newer(self) -> ReidSet:
        """767 people train and 700 test, scored as Market-1501 is."""
        path = self.root / f"cuhk03_new_protocol_config_{self.boxes}.mat"
        if not path.exists():
            page = "https://github.com/zhunzhong07/person-re-ranking"
            raise PoseboxError(f"{path}: no such file. The 767/700 protocol's lists are in {page}")
        by_name, names = {crop.image.name: crop for crop in self.crops}, read_strings(path, "filelist")
        with reading(path, f"a list of the images of {SOURCE.marker}", *_ERRORS):
            train, query, gallery = (
                [by_name[names[int(row) - 1]] for row in read_matrix(path, f"{name}_idx").ravel()]
                for name in ("train", "query", "gallery")
            )
        return ReidSet(
            train, query, gallery, self.caveat, variant=f"{self.boxes}, 767/700", people="CUHK03's 767"
        )
