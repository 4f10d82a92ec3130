"""Finding a data set on disk, as the folder or the archive that its publisher ships."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path, PurePath

from posebox.errors import PoseboxError, reading
from posebox.formats.files import digest_files, locked, require_space
from posebox.limits import MAX_UNPACKED_BYTES, MAX_UNPACKED_FILES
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
    other_marker: str = ""  # that of another layout in which the set is passed round

    def is_in(self, folder: Path) -> bool:
        """Whether a folder is the set's top one."""
        return any((folder / marker).exists() for marker in (self.marker, self.other_marker) if marker)

    def locate(self, given: Path | None, data: Path) -> Path | None:
        """The set's folder or archive: `given`, or else what `data` has under one of its names."""
        return given or next((data / name for name in self.names if (data / name).exists()), None)

    def top_folder(self, folder: Path) -> Path:
        """The folder, or the one in it, that has the marker."""
        for above in ("", "*/", "*/*/"):
            for found in sorted(folder.glob(above + self.marker)):
                if "__MACOSX" not in found.parts:
                    return found.parents[self.marker.count("/")]
        return folder

    def find(self, given: Path | None, data: Path, scratch: Path) -> Path | None:
        """The set's top folder, if it is there. An archive is unpacked into `scratch`."""
        if (path := self.locate(given, data)) is None:
            return None
        if not path.exists():
            raise PoseboxError(f"{path}: no such folder or archive.\n{self.advice}")
        if path.is_file() and path.name == self.marker:
            return path.parent
        return self.top_folder(unpack(path, scratch) if path.is_file() else path)

    def require(self, given: Path | None, data: Path, scratch: Path) -> Path:
        """Like `find`, for a set that must be there."""
        root = self.find(given, data, scratch)
        if root is None:
            raise PoseboxError(f"{self.title} is not in {data}/.\n{self.advice}")
        if not self.is_in(root):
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


def _admit(archive: Path, sizes: Iterable[int], folder: Path) -> None:
    total = 0
    for count, total in enumerate(accumulate(sizes), 1):
        if total > MAX_UNPACKED_BYTES or count > MAX_UNPACKED_FILES:
            most = f"{MAX_UNPACKED_BYTES // 10**9} GB or {MAX_UNPACKED_FILES:,} files"
            raise PoseboxError(
                f"{archive}: it unpacks to more than {most}; if that is right, unpack it yourself"
            )
    require_space(folder, total, f"unpacking {archive}")


def unpack(archive: Path, scratch: Path) -> Path:
    """Unpack an archive once, into a folder named after its content. Nothing can land outside that."""
    errors = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError)

    def fill(folder: Path) -> None:
        log.info("Unpacking %s", archive)
        with reading(archive, "a zip or tar archive", *errors):
            if archive.suffix.lower() == ".zip":
                with zipfile.ZipFile(archive) as zipped:
                    _admit(archive, (member.file_size for member in zipped.infolist()), folder)
                    zipped.extractall(folder)
            else:
                with tarfile.open(archive) as tarred:
                    _admit(archive, (member.size for member in tarred), folder)
                    # Links that climb are left out, since chains of them have got past Python's own filter.
                    members = [each for each in tarred if ".." not in PurePath(each.linkname).parts]
                    tarred.extractall(folder, members, filter="data")

    return once(scratch / f"unpacked-{digest_files([archive])}", fill)
