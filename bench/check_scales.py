"""Score the shipped pose model on LSP's test photos enlarged four times, and on photos of nobody."""

from argparse import ArgumentParser
from pathlib import Path

import cv2
import numpy as np

from posebox.apps.estimator import PoseEstimator
from posebox.command import reporting
from posebox.datasets import inria, lsp
from posebox.datasets.records import sample
from posebox.formats.images import read_image, scale_points
from posebox.parallel import thread_map
from posebox.pipeline.options import add_variables
from posebox.pose.metrics import LSP
from posebox.pose.search import Pose

FACTOR, SCENES = 4, 150


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_variables(parser, "DATA", "OUTPUT", "LSP", "INRIA")
    options, model = parser.parse_args(), PoseEstimator("lsp")
    people = lsp.read(lsp.SOURCE.require(options.lsp, options.data, options.output / "lsp/shared")).test
    scenes = inria.SOURCE.find(options.inria, options.data, options.output / "lsp/shared")

    def enlarged(path: Path) -> Pose:
        return model.main_pose(cv2.resize(read_image(path), None, None, FACTOR, FACTOR, cv2.INTER_CUBIC))

    def found(poses: list[Pose]) -> str:
        return f"{np.mean([pose.score >= model.threshold for pose in poses]):.1%} of {len(poses)} are found"

    poses = list(thread_map(enlarged, [person.image for person in people]))
    joints = scale_points(np.array([pose.keypoints[:, :2] for pose in poses]), 1 / FACTOR)
    pcp = LSP.strict_pcp(joints, np.array([person.joints for person in people]))["mean"]
    print(f"Enlarged {FACTOR} times: strict PCP {pcp:.1f}; {found(poses)}", flush=True)
    if scenes:
        print(f"With nobody in them: {found(model.poses(sample(inria.read(scenes), SCENES, 0)))}")


if __name__ == "__main__":
    main()
