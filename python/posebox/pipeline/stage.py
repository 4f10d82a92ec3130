"""A stage's folder is named after all that it reads, so an output is never stale or overwritten."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from posebox.chunks import drop_chunks
from posebox.engines.launch import rank
from posebox.formats.files import digest, locked, read_record, replacing, write_record
from posebox.progress import log

Facts = dict[str, Any]
RECORD = "stage.json"  # written last: a folder without it is unfinished
BORROWED = ("weights", "net", "ssvm")  # if another experiment has finished the very same, that one is used


@dataclass(frozen=True)
class Stage:
    """One step of a chain. `build` fills a folder, and gives the facts worth keeping about it."""

    name: str
    inputs: Facts
    reads: tuple["Stage", ...]
    build: Callable[[Path], Facts]
    home: Path  # the experiment's folder
    shared: bool = False  # whether every experiment with the same inputs uses the one output
    collective: bool = False  # whether every process that torchrun started takes part in `build`

    @cached_property
    def stamp(self) -> Facts:
        """All that the output depends on."""
        return {"stage": self.name, "inputs": self.inputs, "reads": {s.name: s.key for s in self.reads}}

    @cached_property
    def key(self) -> str:
        """The fingerprint of the stamp."""
        return digest(self.stamp)

    @cached_property
    def folder(self) -> Path:
        """Where the output is, or will be."""
        if self.shared:
            return self.home.parent / "shared" / self.key
        own = self.home / "runs" / f"{self.name}-{self.key}"
        if self.name in BORROWED and not own.exists():
            return min(self.home.parent.glob(f"*/runs/{own.name}/{RECORD}"), default=own / RECORD).parent
        return own

    @property
    def done(self) -> bool:
        """Whether the output is whole."""
        return (self.folder / RECORD).exists()

    @property
    def facts(self) -> Facts:
        """What `build` gave, and its seconds."""
        return read_record(self.folder / RECORD, "a stage's record")["facts"]

    def walk(self, pending: bool = False) -> Iterator["Stage"]:
        """This stage after those before it; with `pending`, only those that `run` would have to build."""
        if not (pending and self.done):
            for stage in self.reads:
                yield from stage.walk(pending)
            yield self

    def run(self) -> Path:
        """Build the output, and first what it reads, unless it is there. Gives its folder."""
        if not self.done:
            for stage in self.reads:
                stage.run()
            if self.collective and rank():  # the first process holds the lock, and keeps the record
                self.build(self.folder)
                return self.folder
            with locked(self.folder / ".lock"):
                if not self.done:
                    log.info("== %s -> %s", self.name, self.folder)
                    start = time.perf_counter()
                    facts = self.build(self.folder)
                    facts.setdefault("seconds", round(time.perf_counter() - start, 1))
                    write_record(self.folder / RECORD, {**self.stamp, "facts": facts})
                    drop_chunks(self.folder)
        self.link()
        return self.folder

    def link(self) -> None:
        """Point the experiment's predictable path at this output."""
        link, target = self.home / self.name, Path(os.path.relpath(self.folder, self.home))
        if not (link.is_symlink() and link.readlink() == target):
            with replacing(link) as partial:
                partial.symlink_to(target)
