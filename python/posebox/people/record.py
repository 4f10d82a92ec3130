"""A detector's model.json."""

from pathlib import Path
from typing import Any

from msgspec import Struct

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
    folder, table = model_files.find_model(path, TASK)
    return folder, load_settings(PeopleRecord, table, folder / model_files.RECORD, "field")
