"""The fingerprint of a step's input: values by their content, files by their bytes, and code by its name."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import lru_cache, partial
from pathlib import Path
from stat import S_ISDIR
from types import FunctionType
from typing import Any

import numpy as np
from msgspec import Struct, structs

from posebox.errors import reading
from posebox.formats.files import digest_files
from posebox.formats.prototxt import Message, dump
from posebox.formats.recipe import Recipe
from posebox.pipeline.code import Name


@lru_cache(1 << 17)
def _digest_file(path: Path, *stamp: int) -> str:
    """The stamp is only there to renew the cache."""
    return digest_files([path])


def _digest_path(path: Path) -> str:
    with reading(path, "a file"):
        status = path.stat()
    if S_ISDIR(status.st_mode):  # reading an LMDB changes its lock
        return " ".join(_digest_path(each) for each in sorted(path.iterdir()) if each.name != "lock.mdb")
    return _digest_file(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _parts(value: Any) -> Mapping[str, Any]:
    """What a record is made of. A setting at its default is left out, so that adding one renames nothing."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, **value.keywords}
    if isinstance(value, Struct):
        stated = [each for each in structs.fields(value) if getattr(value, each.name) != each.default]
        return {each.name: getattr(value, each.name) for each in stated}
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    raise TypeError(f"a step cannot take a {type(value).__name__}, which has no fingerprint")


@dataclass
class Fingerprinter:
    """Digests values, and collects the code and the steps that it meets in them."""

    step_type: type
    roots: set[Name] = field(default_factory=set)
    steps: list[Any] = field(default_factory=list)

    def _words(self, value: Any) -> Iterator[str]:
        if value is None or isinstance(value, str | int | float | np.generic):
            yield repr(value.item() if isinstance(value, np.generic) else value)
        elif isinstance(value, Path):
            yield _digest_path(value)
        elif isinstance(value, np.ndarray):
            yield f"{value.shape}{value.tolist()}"
        elif isinstance(value, Message):
            yield dump(value, canonical=True)
        elif isinstance(value, Recipe):
            self.roots.add((Recipe.__module__, Recipe.__name__))
            yield value.fingerprint()
        elif isinstance(value, self.step_type):
            self.steps.append(value)
            yield "step"
        elif isinstance(value, FunctionType):
            if value.__closure__ or "<" in value.__qualname__:
                raise TypeError(f"a step cannot take {value.__qualname__}, which may hold hidden inputs")
            self.roots.add((value.__module__, value.__qualname__))
            yield value.__qualname__
        elif isinstance(value, list | tuple):
            yield f"[{len(value)}"
            for item in value:
                yield from self._words(item)
        else:
            self.roots.add((type(value).__module__, type(value).__qualname__))
            for name, part in _parts(value).items():
                yield f"{name}="
                yield from self._words(part)

    def __call__(self, value: object) -> str:
        """A short digest. A step within the value counts only by its place; see `steps`."""
        text = "\0".join(self._words(value))
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
