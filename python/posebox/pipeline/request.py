"""What a run was asked to do."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from posebox.resources import EXPERIMENTS

EXTRAS = ("kissme", "multi-query", "re-ranking")


@dataclass(frozen=True)
class Request:
    """What the user typed. docs/running.md explains each field, as the Make variable of its name."""

    benchmark: str
    exp: str = ""
    experiments: Path = Path("experiments")
    output: Path = Path("output")
    data: Path = Path("data")
    paths: dict[str, Path] = field(default_factory=dict)  # of data sets, by Make variable, such as LSP
    engine: str | None = None
    device: str | None = None
    precision: str = "float32"
    iters: int | None = None
    limit: int | None = None
    overrides: tuple[str, ...] = ()  # SET, as key=value
    seeds: int = 1
    model: Path | None = None
    keep: str | None = None
    splits: int = 1
    extras: tuple[str, ...] | None = None
    fuse: tuple[Path, ...] = ()
    beside: Path | None = None  # the folder of the experiment, if it was given as a file
    deadline: float | None = None  # the time.monotonic() at which to pause
    measured: dict[tuple, Any] = field(
        default_factory=dict
    )  # this machine's speeds, so that each is timed once

    def command(self, target: str) -> str:
        """The Make command of this request, with the variables that decide what is trained."""
        experiment = self.beside / f"{self.exp}.toml" if self.beside else self.exp
        variables = {"EXP": experiment, "ENGINE": self.engine, "ITERS": self.iters, "LIMIT": self.limit}
        variables |= {"SET": " ".join(self.overrides), "SEEDS": self.seeds if self.seeds > 1 else None}
        stated = [
            f"{name}={shlex.quote(str(value))}" for name, value in (variables | self.paths).items() if value
        ]
        name = "train" if target == "model" else target.replace("_", "-")
        return " ".join([f"make {self.benchmark}-{name}", *stated])

    def experiment_file(self, benchmark: str, name: str) -> Path:
        """The user's experiment of a name, or else the package's. It may not exist."""
        folders = [self.experiments / benchmark, EXPERIMENTS / benchmark]
        if self.beside:
            folders.insert(0, self.beside)
        files = [folder / f"{name}.toml" for folder in folders]
        existing = [file for file in files if file.exists()] or [f for f in files if f.parent.is_dir()]
        return (existing or files)[0]
