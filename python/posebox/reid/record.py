"""A re-identification model's model.json."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from posebox.formats import model as model_files
from posebox.formats.netspec import Transform
from posebox.reid.fusion_inputs import InputMaker
from posebox.reid.settings import PoseBox
from posebox.settings import between, load_settings

JointKind = Literal["model", "cpm", "file", "constant"]
Side = Annotated[int, between(1, 4096)]


class ReidRecord(Struct, frozen=True, kw_only=True, tag_field="task", tag="reid"):
    """All of a re-identification model but its net, the net's weights, and what finds its joints."""

    size: tuple[Side, Side]  # the width and height that a crop and its PoseBox are resized to
    box: PoseBox | None  # None if the net takes the image alone
    seed: Annotated[int, Meta(ge=0)]  # of the disturbance of joints with a low confidence
    transform: Transform
    descriptors: Annotated[tuple[str, ...], Meta(min_length=1)]  # blobs; the first is the model's own
    relu: bool = True  # whether a descriptor's negative values are set to zero
    flip: bool = False  # whether it is averaged with the mirror image's
    joints: JointKind = "model"  # where the joints came from in training
    fill: tuple[float, ...]  # see Poses.fill
    losses: dict[str, Any] = {}
    training: dict[str, Any] = {}

    @property
    def maker(self) -> InputMaker:
        """What turns a crop and its pose into this model's inputs."""
        return InputMaker(self.size, self.box, self.seed)


def read_reid_model(path: Path) -> tuple[Path, ReidRecord]:
    """The folder and record of a re-identification model, given as `find_model` takes it."""
    folder, table = model_files.find_model(path, "reid")
    return folder, load_settings(ReidRecord, table, folder / model_files.RECORD, "field")
