"""What a run was asked to do."""

from dataclasses import dataclass, field
from pathlib import Path

from posebox.resources import EXPERIMENTS as PACKAGED

EXTRAS = ("kissme", "multi-query", "re-ranking")


@dataclass(frozen=True)
class Request:
    """What the user typed."""

    set: str
    exp: str
    experiments: Path = Path("experiments")
    output: Path = Path("output")
    data: Path = Path("data")
    paths: dict[str, Path] = field(default_factory=dict)  # by Make variable, such as LSP
    engine: str | None = None
    iters: int | None = None
    limit: int | None = None
    model: Path | None = None
    splits: int = 1  # of CUHK03
    extras: tuple[str, ...] | None = None  # in place of the experiment's
    fuse: tuple[Path, ...] = ()  # features files to fuse with the model's on VIPeR
    beside: Path | None = None  # the folder of the experiment, if it was given as a file

    def experiment_file(self, folder: str, name: str) -> Path:
        """The user's experiment of a name, or else the package's. It may not exist."""
        own = [self.beside] if self.beside else []
        files = [each / f"{name}.toml" for each in (*own, self.experiments / folder, PACKAGED / folder)]
        return next((f for f in files if f.exists()), next((f for f in files if f.parent.is_dir()), files[0]))
