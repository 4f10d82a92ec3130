"""Finding a data set on disk, as the folder or the archive that its publisher ships."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from posebox.errors import PoseboxError, reading
from posebox.formats.files import digest_files, locked
from posebox.progress import log


@dataclass(frozen=True)
class Source:
    """Where a data set comes from, and how to recognise it."""

    title: str
    variable: str  # the Make variable that points at it
    page: str
    layout: str
    marker: str  # a path that lies in its top folder
    names: tuple[str, ...]  # what it may be called in data/
    generated: bool = False

    def find(self, given: Path | None, data: Path, scratch: Path) -> Path | None:
        """The set's top folder: at `given`, or else in `data`. An archive is unpacked into `scratch`."""
        path = given or next((data / name for name in self.names if (data / name).exists()), None)
        if path is None:
            return None
        if not path.exists():
            raise PoseboxError(f"{path}: no such folder or archive.\n{self.advice}")
        if path.is_file() and path.name == self.marker:
            return path.parent
        folder = unpack(path, scratch) if path.is_file() else path
        for above in ("", "*/", "*/*/"):
            for found in sorted(folder.glob(above + self.marker)):
                if "__MACOSX" not in found.parts:
                    return found.parents[self.marker.count("/")]
        return folder

    def require(self, given: Path | None, data: Path, scratch: Path) -> Path:
        """Like `find`, for a set that must be there."""
        root = self.find(given, data, scratch)
        if root is None:
            raise PoseboxError(f"{self.title} is not in {data}/.\n{self.advice}")
        if not (root / self.marker).exists():
            raise PoseboxError(f"{given or root}: no {self.marker} in it.\n{self.advice}")
        return root

    @property
    def advice(self) -> str:
        """How to get the set."""
        return (
            f"Get {self.title} from {self.page}\n"
            f"It holds {self.layout}.\n"
            f"Put it at data/{self.names[0]}, or set {self.variable} to its folder or archive."
        )


def once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """A folder that is filled the first time that it is asked for, and that exists only when it is whole."""
    with locked(folder.with_suffix(".lock")):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def unpack(archive: Path, scratch: Path) -> Path:
    """Unpack an archive once, into a folder named after its content."""

    def fill(folder: Path) -> None:
        log.info("Unpacking %s", archive)
        with reading(
            archive, "a zip or tar archive", zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError
        ):
            if archive.suffix.lower() == ".zip":
                with zipfile.ZipFile(archive) as zipped:
                    zipped.extractall(folder)
            else:
                with tarfile.open(archive) as tarred:
                    tarred.extractall(folder, filter="data")

    return once(scratch / f"unpacked-{digest_files([archive])}", fill)
