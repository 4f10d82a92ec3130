"""Score estimated poses by strict PCP and PDJ, and on Buffy by its own PCP too."""

import json
import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from posebox.command import reporting, user_path
from posebox.datasets import buffy, flic, lsp
from posebox.datasets.records import Person
from posebox.formats.joints import require_pixels
from posebox.formats.outputs import PLOT, require_ours
from posebox.pose import metrics
from posebox.pose.predictions import read_predictions
from posebox.pose.stickmen import score_sticks, to_sticks
from posebox.progress import log
from posebox.report.curves import plot_pdj
from posebox.report.tables import pose_tables

SOURCES = {"lsp": lsp.SOURCE, "flic": flic.SOURCE, "buffy": buffy.SOURCE}


def read_pixels(
    path: Path, people: Sequence[Person], joints: Sequence[str], person_centric: bool = False
) -> np.ndarray:
    """The predictions, unless they are shares of the image, which would score 0."""
    poses = read_predictions(path, people, joints, person_centric)
    require_pixels(poses, path)
    return poses


def score(name: str, root: Path, path: Path, person_centric: bool) -> tuple[dict, str]:
    """The scores, and why if so they are not the benchmark's."""
    if name == "buffy":
        is_toolkits = path.suffix.lower() == ".mat"
        found, sticks = buffy.read(root, path if is_toolkits else None)
        if not is_toolkits:
            sticks = to_sticks(read_pixels(path, found.people, flic.JOINTS))
        counts = {"detected": len(sticks), "frames": found.frames}
        return score_sticks(sticks, found.sticks) | counts, found.caveat
    data = flic.read(root) if name == "flic" else lsp.read(root, person_centric)
    protocol = metrics.FLIC if name == "flic" else metrics.LSP
    estimate = read_pixels(path, data.test, protocol.joints, person_centric)
    return protocol.score(estimate, np.array([person.joints for person in data.test])), data.caveat


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SOURCES)
    parser.add_argument("predictions", type=user_path, help="poses.json, or the benchmark's kind of .mat")
    parser.add_argument("--data", type=user_path, help="the set's folder or archive (default: in data/)")
    parser.add_argument("--person-centric", action="store_true", help="on LSP, score against those labels")
    parser.add_argument("--plot", type=user_path, help="draw the PDJ curves in this image file")
    parser.add_argument("--json", action="store_true", help="print percentages as JSON")
    options = parser.parse_args()
    if options.person_centric and options.set != "lsp":
        parser.error("--person-centric is for lsp")
    if options.plot:
        require_ours(options.plot, PLOT)
    with tempfile.TemporaryDirectory() as scratch:
        root = SOURCES[options.set].require(options.data, Path("data"), Path(scratch))
        scores, caveat = score(options.set, root, options.predictions, options.person_centric)
    if caveat:
        log.warning("Not a benchmark's score: %s.", caveat)
    if options.plot:
        plot_pdj(options.plot, scores["pdj_curves"])
    paper = "" if caveat or options.person_centric else options.set
    print(json.dumps(scores) if options.json else pose_tables({options.predictions.name: scores}, paper))


if __name__ == "__main__":
    main()
