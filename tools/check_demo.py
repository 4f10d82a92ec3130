"""Check that the demo's nets learnt, and name its pictures."""

from argparse import ArgumentParser

import numpy as np

from posebox.command import reporting, user_path
from posebox.datasets import lsp, market
from posebox.errors import PoseboxError
from posebox.formats.results import RESULT, read_result
from posebox.pose.metrics import LSP

MARGIN = 30  # points above chance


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


if __name__ == "__main__":
    main()
