"""Generate the demo's data sets and its video."""

import shutil
from argparse import ArgumentParser

import numpy as np

from posebox.command import reporting, user_path
from posebox.datasets import demo, demo_scenes


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=user_path)
    folder = parser.parse_args().folder
    for name, write, count in (
        ("demo-pose", demo.write_pose_set, 300),
        ("demo-reid", demo.write_reid_set, 160),
        ("demo-people", demo_scenes.write_scenes, 240),
    ):
        if not (folder / name).exists():
            partial = folder / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            write(partial, count, np.random.default_rng(0))
            partial.rename(folder / name)


if __name__ == "__main__":
    main()
