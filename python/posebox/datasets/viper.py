"""VIPeR (Gray, Brennan and Tao, PETS 2007): each person once in each of two cameras."""

from pathlib import Path

from posebox.datasets.records import Crop, ReidSet
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.images import list_images

SOURCE = Source(
    title="VIPeR",
    variable="VIPER",
    page="https://vision.soe.ucsc.edu/node/178",
    layout="cam_a/ and cam_b/, with names like 000_45.bmp",
    marker="cam_a",
    names=("viper", "VIPeR", "VIPeR.v1.0.zip"),
)
COUNT = 632


def read(root: Path) -> ReidSet:
    """Camera A as the queries and B as the gallery, in the same order. Its splits are drawn in scoring."""
    cameras = [list_images(root / name) for name in ("cam_a", "cam_b")]
    first, second = ([path.name[:3] for path in paths] for paths in cameras)
    if first != second or len(set(first)) < max(4, len(first)):
        odd = min(set(first) ^ set(second), default="")
        cause = f"person {odd} is in only one" if odd else f"they have {len(first)} and {len(second)} images"
        raise PoseboxError(f"{root}: cam_a and cam_b must show the same people, once each; {cause}")
    query, gallery = (
        [Crop(p, i + 1, camera) for i, p in enumerate(paths)] for camera, paths in enumerate(cameras)
    )
    return ReidSet(
        [], query, gallery, "" if len(query) == COUNT else f"{len(query)} people, where VIPeR has {COUNT}"
    )
