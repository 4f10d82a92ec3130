"""Starting an experiment from another, with its own copies of the net and the solver to edit."""

import re
from pathlib import Path

from posebox.errors import PoseboxError
from posebox.formats.files import read_text, write_text
from posebox.formats.prototxt import read_prototxt
from posebox.pipeline.chain import Chain

_NET_FIELD = re.compile(r"""^([^#\n]*?\bnet\s*:\s*)(["']).*?\2""", re.MULTILINE)


def derive(parent: Chain, name: str) -> list[Path]:
    """Write the experiment, its solver and its net, with their comments. Nothing is overwritten."""
    if not re.fullmatch(r"\w[\w-]*", name):
        raise PoseboxError(f"'{name}': an experiment's name is made of letters, digits, - and _")
    folder = parent.request.experiments / (parent.trained_on or parent.request.set)
    files = [folder / f"{name}.toml", folder / name / "solver.prototxt", folder / name / "net.prototxt"]
    for path in (*files, parent.file.with_stem(name)):
        if path.exists():
            raise PoseboxError(f"{path}: it is already there; choose another name")
    solver, base = Path(parent.settings.solver), parent.file.stem
    write_text(files[2], read_text(solver.parent / read_prototxt(solver).get("net"), "a net"))
    write_text(files[1], _NET_FIELD.sub(r'\1"net.prototxt"', read_text(solver, "a solver"), count=1))
    lines = [
        f"# Settings given here replace those of {base}. Its net and solver are in {name}/.",
        f'base = "{base}"',
        f'parent = "{base}"  # its scores are shown beside this one\'s',
        f'solver = "{name}/solver.prototxt"',
        *["ablations = []"] * bool(getattr(parent.settings, "ablations", ())),
    ]
    write_text(files[0], "\n".join(lines) + "\n")
    return files
