"""Score estimated poses by strict PCP and PDJ."""

import json
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from posebox.command import reporting, user_path
from posebox.datasets import lsp
from posebox.pose.metrics import score_poses
from posebox.pose.predictions import read_predictions
from posebox.progress import log
from posebox.report.tables import pose_tables


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["lsp"])
    parser.add_argument("predictions", type=user_path, help="poses.json, or a .mat with pred (2 x 14 x N)")
    parser.add_argument("--data", type=user_path, help="the set's folder or archive (default: in data/)")
    parser.add_argument("--json", action="store_true", help="print percentages as JSON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = lsp.read(lsp.SOURCE.require(options.data, Path("data"), Path(scratch)))
    if data.caveat:
        log.warning("Not a benchmark's score: %s.", data.caveat)
    estimate = read_predictions(options.predictions, [person.image.name for person in data.test], lsp.JOINTS)
    scores = score_poses(estimate, np.array([person.joints for person in data.test]))
    print(
        json.dumps(scores) if options.json else pose_tables(options.predictions.name, scores, not data.caveat)
    )


if __name__ == "__main__":
    main()
