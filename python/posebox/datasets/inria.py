"""Person-free images: INRIAPerson's training negatives (Dalal and Triggs, CVPR 2005), or any folder."""

from pathlib import Path

from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.images import list_images

SOURCE = Source(
    title="INRIAPerson",
    variable="INRIA",
    page="http://pascal.inrialpes.fr/data/human/",
    layout="Train/neg/; any folder of person-free images will do instead",
    marker="Train/neg",
    names=("inria", "INRIAPerson", "INRIAPerson.tar"),
)


def read(root: Path) -> list[Path]:
    """The images of Train/neg, or all of them if there is no such folder."""
    folder = next((root / name for name in (SOURCE.marker, "neg") if (root / name).is_dir()), root)
    images = list_images(folder)
    if len(images) < 2:
        raise PoseboxError(f"{folder}: it needs at least two images.\n{SOURCE.advice}")
    return images
