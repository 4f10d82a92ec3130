"""Other labels than the benchmarks': a user's own set and skeleton, and LSP's extended set."""

import json

import numpy as np
import pytest
from scipy.io import savemat

from helpers import ENGINES, ROOT, make, plan_steps
from posebox import PoseboxError, PoseEstimator
from posebox.datasets import demo, lsp, own
from posebox.pose.settings import Limb
from posebox.pose.skeleton import Skeleton

NAMES = {"Crown": 13, "Collar": 12, "HipA": 2, "HipB": 3, "FootA": 0, "FootB": 5}
SKELETON = """
[skeleton]
limbs = [
    { start = "Crown", end = "Collar" },
    { start = "Collar", end = "HipA", steps = 2 }, { start = "HipA", end = "FootA", steps = 2 },
    { start = "Collar", end = "HipB", steps = 2 }, { start = "HipB", end = "FootB", steps = 2 },
]
pairs = [["HipA", "HipB"], ["FootA", "FootB"]]
"""
DENSE_NET = """
layer { name: "batch" type: "Input" top: "image" top: "part_targets" top: "type_targets" exclude { stage: "deploy" }
        input_param { shape { dim: [8, 3, 64, 64] } shape { dim: [8, 1, 16, 16] } shape { dim: [8, 1, 16, 16] } } }
layer { name: "image" type: "Input" top: "image" include { stage: "deploy" } input_param { shape { dim: [1, 3, 64, 64] } } }
layer { name: "a" type: "Convolution" bottom: "image" top: "a" convolution_param { num_output: 16 kernel_size: 8 pad: 2 stride: 4 weight_filler { type: "msra" } } }
layer { name: "a+" type: "ReLU" bottom: "a" top: "a" }
layer { name: "b" type: "Convolution" bottom: "a" top: "b" convolution_param { num_output: 24 kernel_size: 5 pad: 4 dilation: 2 weight_filler { type: "msra" } } }
layer { name: "b+" type: "ReLU" bottom: "b" top: "b" }
layer { name: "parts" type: "Convolution" bottom: "b" top: "parts" convolution_param { num_output: 1 kernel_size: 3 pad: 1 weight_filler { type: "gaussian" std: 0.01 } bias_filler { value: -4 } } }
layer { name: "types" type: "Convolution" bottom: "b" top: "types" convolution_param { num_output: 1 kernel_size: 1 weight_filler { type: "gaussian" std: 0.01 } } }
layer { name: "by_type" type: "Reshape" bottom: "types" top: "by_type" reshape_param { shape { dim: [0, 1, -1] } } exclude { stage: "deploy" } }
layer { name: "l1" type: "SigmoidCrossEntropyLoss" bottom: "parts" bottom: "part_targets" top: "l1" loss_param { ignore_label: -1 } exclude { stage: "deploy" } }
layer { name: "l2" type: "SoftmaxWithLoss" bottom: "by_type" bottom: "type_targets" top: "l2" loss_param { ignore_label: -1 } exclude { stage: "deploy" } }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Generated figures, labelled in both formats, with every fifth person's foot missing."""
    folder = tmp_path_factory.mktemp("own")
    demo.write_pose_set(folder, 100, np.random.default_rng(0))
    data = lsp.read(folder)
    for split, people in (("train", data.train), ("test", data.test)):
        names = [f"images/{person.image.name}" for person in people]
        joints = np.array([person.joints[list(NAMES.values())] for person in people]).round(2)
        joints[::5, -1] = np.nan
        rows = [["file_name", *(f"{name}_{axis}" for name in NAMES for axis in "xy")]]
        rows += [[name, *map(str, pose.ravel())] for name, pose in zip(names, joints, strict=True)]
        (folder / f"{split}.csv").write_text("".join(",".join(row) + "\n" for row in rows).replace("nan", ""))
        keypoints = np.dstack([np.nan_to_num(joints), 2 * np.isfinite(joints[..., :1])])[:, ::-1]
        coco = {
            "images": [{"id": i, "file_name": name} for i, name in enumerate(names)],
            "categories": [{"id": 7, "keypoints": list(NAMES)[::-1]}],
            "annotations": [
                {"image_id": i, "category_id": 7, "keypoints": k.ravel().tolist()}
                for i, k in enumerate(keypoints)
            ],
        }
        (folder / f"{split}.json").write_text(json.dumps(coco))
    return folder


def test_coco_and_any_csv_give_the_same_people(folder):
    saved = "Labels\n\n" + (folder / "train.csv").read_text().replace(",", ";").replace(".", ",").replace(
        ",jpg", ".jpg"
    )
    (folder / "saved.csv").write_bytes(("\ufeff" + saved.replace("\n", "\r\n").replace("/", "\\")).encode())
    first, *others = (
        own.read(folder / name, folder, list(NAMES)) for name in ("train.json", "train.csv", "saved.csv")
    )
    assert np.isnan(first[0].joints[-1]).all()
    for people in others:
        assert [(p.image, p.box, p.focus) for p in people] == [(p.image, p.box, p.focus) for p in first]
        np.testing.assert_array_equal([p.joints for p in people], [p.joints for p in first])


@pytest.mark.parametrize(
    "name, images, joint, message",
    [
        (
            "train.json",
            "",
            "Colar",
            "train.json: no category has the keypoint 'Colar'. Did you mean 'Collar'",
        ),
        ("train.csv", "", "Colar", "train.csv: no header row with the columns colar_x, colar_y"),
        (
            "train.csv",
            "elsewhere",
            "Collar",
            "train.csv: it names .*elsewhere/images/im0001.jpg, which is not there",
        ),
    ],
)
def test_faults_in_the_labels_are_named(folder, name, images, joint, message):
    with pytest.raises(PoseboxError, match=message):
        own.read(folder / name, folder / images, ["Crown", joint])


@pytest.mark.parametrize(
    "limbs, pairs", [("ab cd", []), ("ab ba", []), ("ab ac", ["bd"]), ("ab ac", ["bc", "ca"])]
)
def test_a_skeleton_must_be_a_tree_with_real_pairs(limbs, pairs):
    with pytest.raises(ValueError, match="must"):
        Skeleton.grow([Limb(*limb) for limb in limbs.split()], pairs)


def train_and_score(folder, output, settings, **variables):
    (folder / "own").mkdir(exist_ok=True)
    base = f'base = "{ROOT}/experiments/demo-pose/tiny"\n'
    (folder / "own/mine.toml").write_text(
        f'{base}{settings}\n[data]\ntrain = "../train.json"\ntest = "../test.csv"\n{SKELETON}'
    )
    make("own-eval", EXP="mine", EXPERIMENTS=folder, OUTPUT=output, **variables)
    return json.loads((output / "own/mine/eval/result.json").read_text())


def test_a_patch_net_learns_an_own_skeleton(folder, tmp_path):
    result = train_and_score(folder, tmp_path, "", ENGINE="torch", ITERS=300)
    assert result["scores"]["pcp"]["mean"] > 85
    assert set(result["scores"]["pdj"]) == set(PoseEstimator(tmp_path / "own/mine").joint_names) == set(NAMES)
    assert str(folder) not in json.dumps(result)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_dense_net_learns_an_own_skeleton(folder, tmp_path, engine):
    (folder / "dense.prototxt").write_text(DENSE_NET)
    (folder / "solver.prototxt").write_text(
        'net: "dense.prototxt" type: "Adam" momentum: 0.9 base_lr: 0.01 lr_policy: "poly" power: 1 max_iter: 400'
    )
    settings = 'solver = "../solver.prototxt"\n[crops]\nperson_size = 14\nsigma = 0.2\noccluders = 0\n[search]\nflip = true\nrefine = true'
    assert train_and_score(folder, tmp_path, settings, ENGINE=engine)["scores"]["pcp"]["mean"] > 80


def test_lsp_with_its_extended_set_and_person_centric_labels(folder, tmp_path):
    joints = np.array([person.joints for person in lsp.read(folder).train[:3]])[
        :, [5, 4, 3, 2, 1, 0, *range(6, 14)]
    ]
    labels = np.dstack([joints + 1, np.ones((3, 14))])
    labels[0, 7], labels[1, 2], labels[2, 6, 2] = 0, 0, 0  # no elbow; no hip; a wrist that is only hidden
    savemat(tmp_path / "joints.mat", {"joints": labels.transpose(1, 2, 0)})
    (tmp_path / "lsp").mkdir()
    for person_centric in (True, False):
        settings = f"[data]\nextended = true\nperson_centric = {str(person_centric).lower()}"
        (tmp_path / "lsp/more.toml").write_text(
            f'base = "{ROOT}/experiments/lsp/fast"\nweights = ""\n{settings}'
        )
        steps = plan_steps("lsp", "more", experiments=tmp_path, paths={"LSP": folder, "LSPET": tmp_path})
        people = steps["types"].inputs["people"].people
        *_, first, last = people
        assert (len(people), last.image.name) == (52, "im00003.jpg")
        assert np.isnan(first.joints).any(1).tolist() == [i == 7 for i in range(14)]
        assert np.allclose(last.joints, joints[2]) == person_centric
