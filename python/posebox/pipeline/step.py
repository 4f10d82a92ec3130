"""A step's folder is named after all that decides its content, so an output is never stale or overwritten."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from posebox.chunks import drop_chunks
from posebox.engines.interface import ENGINES
from posebox.engines.launch import rank
from posebox.formats.files import digest, locked, read_record, write_record
from posebox.pipeline.code import WHOLE, Name, code_fingerprints
from posebox.pipeline.fingerprints import Fingerprinter
from posebox.progress import log

Facts = dict[str, Any]
RECORD = "stage.json"  # written last, so a folder without it is unfinished
BEGUN = "begun.json"  # written first: what the folder is being made from
BORROWED = ("weights", "net", "ssvm")  # if another experiment has finished the very same, that one is used
COLLECTIVE = ("net", "poses", "features")  # every process that torchrun started takes part


class Price(NamedTuple):
    """What a step will take on this machine."""

    seconds: float
    disk: float = 0  # in bytes
    advice: str = ""


class Stamp(NamedTuple):
    """The digests of all that decides an output."""

    inputs: dict[str, str]
    roots: set[Name]  # the code that its function and its inputs name
    code: dict[str, str]
    reads: list["Step"]


@dataclass(eq=False)
class Step:
    """One call of `build(folder, **inputs, **aids)`, which fills the folder and gives facts about it.

    `build` is a plain function that sees nothing else, and the folder's name covers its code and every input.
    So nothing that decides the output can be left out of the name, unless it is wrongly passed as an aid.
    """

    name: str
    home: Path  # the experiment's folder
    build: Callable[..., Facts]
    inputs: dict[str, Any]  # values, files, functions and other steps
    aids: dict[str, Any] = field(default_factory=dict)  # what cannot change the output, such as the device
    price: Callable[[], Price] | None = None
    shared_in: Path | None = None  # the folder of an output that is no one experiment's own
    prepare: Callable[[str], None] | None = None  # given the command, before any step of a plan has run

    @cached_property
    def stamp(self) -> Stamp:
        fingerprint = Fingerprinter(Step)
        fingerprint(self.build)
        inputs = {name: fingerprint(value) for name, value in self.inputs.items()}
        if engine := self.inputs.get("engine"):  # engines are imported by name, which syntax cannot follow
            fingerprint.roots |= {(ENGINES[engine], WHOLE), (f"posebox.engines.{engine}_worker", WHOLE)}
        return Stamp(inputs, fingerprint.roots, code_fingerprints(fingerprint.roots), fingerprint.steps)

    @cached_property
    def key(self) -> str:
        """The fingerprint of the stamp."""
        return digest([self.name, self.stamp.inputs, self.stamp.code, [s.key for s in self.stamp.reads]])

    @cached_property
    def folder(self) -> Path:
        """Where the output is, or will be."""
        if self.shared_in:
            return self.shared_in / self.key
        own = self.home / "runs" / f"{self.name}-{self.key}"
        if self.name in BORROWED and not (own / RECORD).exists():
            return min(self.home.parent.glob(f"*/runs/{own.name}/{RECORD}"), default=own / RECORD).parent
        return own

    @property
    def done(self) -> bool:
        """Whether the output is whole."""
        return (self.folder / RECORD).exists()

    @property
    def facts(self) -> Facts:
        """What `build` gave, and its seconds."""
        return read_record(self.folder / RECORD, "a step's record")["facts"]

    def walk(self, pending: bool = False) -> Iterator["Step"]:
        """This step after those that it reads; with `pending`, only those that `run` would build."""
        if pending and self.done:
            return
        for step in self.stamp.reads:
            yield from step.walk(pending)
        yield self

    def history(self) -> Facts:
        """The digests of the inputs and the code of this step and all before it, to compare with later."""
        steps = list(self.walk())
        return {
            "stage": self.name,
            "inputs": {f"{s.name}.{name}": value for s in steps for name, value in s.stamp.inputs.items()},
            "code": {f"{s.name}:{file}": value for s in steps for file, value in s.stamp.code.items()},
            "reads": {step.name: step.key for step in self.stamp.reads},
        }

    def finish(self, facts: Facts) -> None:
        """Mark the output as whole."""
        write_record(self.folder / RECORD, {**self.history(), "facts": facts})
        (self.folder / BEGUN).unlink(missing_ok=True)
        drop_chunks(self.folder)

    def run(self) -> None:
        """Build the output, unless it is there. The steps that it reads must be done."""
        if rank():  # the first process holds the lock, and keeps the record
            if self.name.endswith(COLLECTIVE) and not self.done:
                self.build(self.folder, **self.inputs, **self.aids)
            while not self.done:
                time.sleep(0.1)
            return
        with locked(self.folder / ".lock"):
            if not self.done:
                log.info("== %s -> %s", self.name, self.folder)
                write_record(self.folder / BEGUN, self.history())
                start = time.perf_counter()
                facts = self.build(self.folder, **self.inputs, **self.aids)
                self.finish({"seconds": round(time.perf_counter() - start, 1), **facts})
        self.link()

    def link(self) -> None:
        """Point the experiment's predictable path at this output."""
        point(self.home / self.name, self.folder)


def point(link: Path, folder: Path) -> None:
    """Make a relative link to a folder, in place of any that is there."""
    target = Path(os.path.relpath(folder.resolve(), link.parent.resolve()))
    if not (link.is_symlink() and link.readlink() == target):
        link.parent.mkdir(parents=True, exist_ok=True)
        partial = link.with_name(f".{os.getpid()}.{link.name}")
        partial.symlink_to(target)
        partial.replace(link)
