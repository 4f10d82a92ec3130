"""The step that finds the joints of pedestrians' crops."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from posebox.chunks import Arrays, in_chunks, joined
from posebox.datasets.records import Crop
from posebox.errors import PoseboxError
from posebox.formats import model as model_files
from posebox.formats.images import read_image
from posebox.parallel import thread_map
from posebox.pipeline import price
from posebox.pipeline.inputs import KEYPOINTS
from posebox.pipeline.run import Run
from posebox.pipeline.step import Facts, Step
from posebox.reid.embedder import BATCH
from posebox.reid.joint_files import read_joints
from posebox.reid.joints import CONSTANT, CPM, FILE, MODEL, JointSource


def find_joint_source(run: Run) -> JointSource:
    """The one that the experiment names. A pose model is never trained from here."""
    poses = run.settings.poses
    if poses.constant:
        return JointSource(CONSTANT, [])
    if poses.file:
        return JointSource(FILE, [Path(poses.file)])
    if bool(poses.cpm_net) != bool(poses.cpm_weights):
        raise PoseboxError(f"{run.file}: a CPM needs both poses.cpm_net and poses.cpm_weights")
    if poses.cpm_net:
        return JointSource(CPM, [Path(poses.cpm_net), Path(poses.cpm_weights)])
    path = Path(poses.model)
    benchmark, _, experiment = poses.model.rpartition("/")
    if run.request.experiment_file(benchmark, experiment).exists():
        path = run.request.output / poses.model
        if not (path / "model").exists():
            command = f"make {benchmark}-train EXP={experiment}"
            raise PoseboxError(
                f"{run.file}: its pose model, {poses.model}, is not trained yet. Run: {command}"
            )
    return JointSource(MODEL, model_files.files(model_files.find_model(path, "pose")[0]), poses.fill)


def _find_joints(
    folder: Path, images: list[Path], source: JointSource, precision: str, engine: str, device: str | None
) -> Facts:
    """Its `engine` is an aid: the engines agree to within rounding, so either's joints serve both."""
    if source.kind == FILE:
        found = {"keypoints": read_joints(source.files[0], images)}
    else:
        find = source.open(engine, device, precision)

        def work(paths: Sequence[Path]) -> Arrays:
            batches = thread_map(lambda each: find([*map(read_image, each)]), batched(paths, BATCH))
            return {"keypoints": np.concatenate([*batches])}

        found = joined(in_chunks(folder, "poses", images, work))
    if found:
        np.save(folder / KEYPOINTS, found["keypoints"])
    return {"crops": len(images), "engine": engine}


def poses_step(run: Run, name: str, crops: list[Crop], source: JointSource, precision: str) -> Step:
    """The joints of some crops, which every experiment with this source shares."""
    images = [crop.image for crop in crops]
    aids = {"engine": run.scoring_engine, "device": run.request.device}
    cost = partial(price.of_joints, run, source, images)
    return run.step(
        name, _find_joints, aids, cost, shared=True, images=images, source=source, precision=precision
    )
