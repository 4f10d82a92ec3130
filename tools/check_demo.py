"""Check that the demo's nets learnt, use them on its video, and name its pictures."""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from posebox.apps.choices import Choices
from posebox.apps.estimate import estimate
from posebox.apps.estimator import PoseEstimator
from posebox.apps.search import search
from posebox.command import reporting, user_path
from posebox.datasets import demo_scenes, lsp, market
from posebox.errors import PoseboxError
from posebox.formats.results import RESULT, read_result
from posebox.pose.metrics import LSP
from posebox.reid.embedder import Embedder

MARGIN = 30  # points above chance


def use_on_video(output: Path) -> Path:
    """Run `posebox estimate` and `posebox search` with the demo's own models. Gives their folder."""
    scenes = output / "demo-data/demo-people"
    video = scenes / demo_scenes.VIDEO
    detector = output / "demo-people/tiny"
    out = output / "demo-video"
    estimator = PoseEstimator(output / "demo-body/tiny", detector=detector)
    embedder = Embedder(output / "demo-reid/tiny")
    print(estimate([video], out, estimator).summary)
    print(
        search(
            [scenes / demo_scenes.QUERY], [video], out, embedder, choices=Choices(detector=detector)
        ).summary
    )
    return out


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("output", type=user_path)
    output = parser.parse_args().output
    pose = output / "demo-pose/tiny"
    reid = output / "demo-reid/tiny"
    pcp = read_result(pose / "eval" / RESULT).scores["pcp"]["mean"]
    rank1 = read_result(reid / "eval" / RESULT).scores["pie"]["rank1"]
    truth = np.array([person.joints for person in lsp.read(output / "demo-data/demo-pose").test])
    mean_pose = LSP.strict_pcp(np.broadcast_to(truth.mean(0), truth.shape), truth)["mean"]
    people = len({crop.identity for crop in market.read(output / "demo-data/demo-reid").gallery})

    video = use_on_video(output)
    print()
    for name, score, baseline, chance in (
        ("Strict PCP", pcp, "the mean pose", mean_pose),
        ("Rank-1", rank1, "guessing", 100 / people),
    ):
        print(f"{name} is {score:.1f}, where {baseline} gives {chance:.1f}.")
        if score < chance + MARGIN:
            raise PoseboxError(f"{output}: the demo's net has not learnt; see its train.log")
    print("These people are generated, so the scores say nothing about photos. The pictures:")
    print(f"  skeletons   {pose / 'eval/best.png'}")
    print(f"  PoseBoxes   {reid / 'triplets/poseboxes.png'}")
    print(f"  rank lists  {reid / 'eval/best.png'}")
    print(f"  tracks      {video / 'overlays' / demo_scenes.VIDEO}.mp4")
    print(f"  a search    {video / 'index.html'}")


if __name__ == "__main__":
    main()
