"""Starting an experiment from another, with its own copies of the net and the solver to edit."""

import re
from pathlib import Path

from posebox.errors import PoseboxError
from posebox.formats.files import read_text, write_text
from posebox.formats.prototxt import read_prototxt
from posebox.pipeline.run import Run

_NET_FIELD = re.compile(r"""^([^#\n]*?\bnet\s*:\s*)(["']).*?\2""", re.MULTILINE)
_OWN_SET = """
# Your labels, as COCO's keypoint JSON or a CSV. These paths start from this file.
[data]
train = "train.json"
test = "test.json"
# images = "images"  # where their file names start from; by default, beside each file

# Your joints, by their names in those files. The limbs make a tree.
# Sizes are measured in the first one, so it should be about a head long.
[skeleton]
limbs = [
    { start = "head_top", end = "neck" },
    { start = "neck", end = "right_shoulder" },
    { start = "right_shoulder", end = "right_elbow", steps = 2 },
    { start = "neck", end = "left_shoulder" },
    { start = "left_shoulder", end = "left_elbow", steps = 2 },
]
# The joints that a flip swaps.
pairs = [["right_shoulder", "left_shoulder"], ["right_elbow", "left_elbow"]]"""


def derive(parent: Run, name: str) -> list[Path]:
    """Write the experiment, its solver and its net, with their comments. Nothing is overwritten."""
    if not re.fullmatch(r"\w[\w-]*", name):
        raise PoseboxError(f"'{name}': an experiment's name is made of letters, digits, - and _")
    folder = parent.request.experiments / parent.benchmark.trainer
    own_settings, own_solver, own_net = files = [
        folder / f"{name}.toml",
        folder / name / "solver.prototxt",
        folder / name / "net.prototxt",
    ]
    for path in (*files, parent.file.with_stem(name)):
        if path.exists():
            raise PoseboxError(f"{path}: it is already there; choose another name")
    base = parent.file.stem
    lines = [
        f"# Settings given here replace those of {base}. Its net and solver are in {name}/.",
        f'base = "{base}"',
        f'solver = "{name}/solver.prototxt"',
    ]
    if getattr(parent.settings, "ablations", ()):
        lines.append("ablations = []")
    if parent.benchmark.protocol == "own" and not parent.settings.skeleton.limbs:
        lines.append(_OWN_SET)
    else:
        lines.append(f'parent = "{base}"  # its scores are shown beside this one\'s')
    solver = Path(parent.settings.solver)
    write_text(own_net, read_text(solver.parent / read_prototxt(solver).get("net"), "a net"))
    write_text(own_solver, _NET_FIELD.sub(r'\1"net.prototxt"', read_text(solver, "a solver"), count=1))
    write_text(own_settings, "\n".join(lines) + "\n")
    return files
