"""A detector's model.json."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats.netspec import Transform
from posebox.people.settings import Detection
from posebox.settings import load_settings

TASK = "people"


class PeopleRecord(Struct, frozen=True, kw_only=True, tag_field="task", tag=TASK):
    """All of a detector but its net and the net's weights."""

    transform: Transform
    detection: Detection
    validation: dict[str, float] = {}  # its scores on held-out training photos
    losses: dict[str, Any] = {}
    training: dict[str, Any] = {}


def read_people_model(path: Path) -> tuple[Path, PeopleRecord]:
    """The folder and record of a detector, given as `find_model` takes it."""
    if path == Path(model_files.DEFAULT_DETECTOR) and not any(
        each.exists() for each in (path, model_files.SHIPPED / path)
    ):
        raise PoseboxError(
            "finding people in a whole photo or a video needs a detector, and none is shipped. "
            "Train one with `make people-train` and name its folder with --detector, or give --boxes"
        )
    folder, table = model_files.find_model(path, TASK)
    return folder, load_settings(PeopleRecord, table, folder / model_files.RECORD, "field")
