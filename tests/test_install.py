"""The wheel, used outside the checkout as the README says, with nothing downloaded."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile

import numpy as np
import pytest

from helpers import ROOT, figure_photo, portrait, run
from posebox.datasets import demo
from posebox.extras import TRAINING
from posebox.formats.files import write_text
from posebox.formats.images import read_image, write_image
from posebox.formats.video import write_video

README = (ROOT / "README.md").read_text()
# What a light install lacks, on a system that is not Unix. None in sys.modules makes an import fail.
LIGHT = f"""
import os, sys
sys.modules.update(dict.fromkeys({[*TRAINING, "onnx", "fcntl", "resource", "pwd", "grp", "termios"]}))
for name in ("sched_getaffinity", "getuid", "geteuid", "chown", "symlink", "fork"):
    delattr(os, name)
import multiprocessing
multiprocessing.set_start_method("spawn")
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The wheel, unpacked in site/, and a user's images in home/."""
    root = tmp_path_factory.mktemp("installed")
    left_out = shutil.ignore_patterns(".*", "data", "output", "frozen", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, root / "source", symlinks=True, ignore=left_out)
    assert not [path for path in (root / "source").rglob("*") if path.is_symlink()]
    run(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", root, root / "source"
    )
    shutil.rmtree(root / "source")
    with zipfile.ZipFile(next(root.glob("*.whl"))) as wheel:
        wheel.extractall(root / "site")
    write_text(root / "light/sitecustomize.py", LIGHT)
    write_image(root / "home/photos/runner.jpg", read_image(portrait()))
    for index, name in enumerate(("query.jpg", "crops/a.jpg", "crops/b.jpg")):
        write_image(root / "home" / name, figure_photo(index // 2, 110, (64, 128))[0])
    write_video(root / "home/walk.mp4", [read_image(portrait())] * 5, 5)
    assert str(root / "site") in python(root, "-c", "import posebox.tools.cli as cli; print(cli.__file__)")
    return root


def python(root, *arguments, light=True, ok=True, **variables):
    """Run Python with the wheel's posebox, in the user's folder. Gives what it printed."""
    paths = [root / "site", root / "light"] if light else [root / "site"]
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": os.pathsep.join(map(str, paths)), "HOME": str(root)}
    env |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", **variables}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=root / "home", env=env, capture_output=True, text=True
    )
    assert (done.returncode == 0) == ok and "Traceback" not in done.stderr, done.stderr
    return done.stdout if ok else done.stderr


def posebox(root, *arguments, **options):
    return python(root, "-m", "posebox.tools.cli", *arguments, **options)


def test_the_readmes_commands_and_python_run_in_a_light_install(root):
    commands = re.findall(r"^    posebox (.*)", README.partition("\n## ")[0], re.MULTILINE)
    printed = [posebox(root, *shlex.split(each, comments=True)) for each in commands]
    assert all(name in "".join(printed) for name in ("poses.json", "ranks.csv", "Shipped models"))
    assert (root / "home/found/ranks.csv").read_text().splitlines()[1].startswith("query.jpg,1,a.jpg")
    assert (root / "home/seen/ranks.csv").read_text().splitlines()[1].endswith(",1,0.000,0.800")
    (example,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    printed = python(root, "-c", f"{example}\nprint(keypoints.shape, features.shape)")
    assert printed == "(1, 19, 3) (2, 4110)\n"
    assert not (root / ".cache/Microsoft").exists()  # where ONNX Runtime queues reports of its use


def test_the_other_light_commands_run(root):
    home = root / "home"
    for name, seed in (
        ("query/0001_c1s1_1.jpg", 0),
        ("gallery/0001_c2s1_1.jpg", 0),
        ("gallery/0002_c2s1_1.jpg", 1),
    ):
        write_image(home / name, figure_photo(seed, 110, (64, 128))[0])
    demo.write_pose_set(home / "lsp", 2, np.random.default_rng(0))
    commands = [
        ["embed", "query", "--out", "query.h5"],
        ["embed", "gallery", "--out", "gallery.h5"],
        ["score-reid", "query.h5", "gallery.h5"],
        ["estimate", "lsp/images", "--out", "estimated", "--model", "lsp"],
        ["score-pose", "lsp", "estimated/poses.json", "--data", "lsp"],
        ["export", "pedestrian", "--out", "exported"],
        ["check-net", str(root / "site/posebox/prototxt/demo/pose.prototxt")],
    ]
    script = f"import sys\nfrom posebox.tools.cli import main\nfor sys.argv[1:] in {commands}: main()"
    printed = python(root, "-c", script)
    assert "100.0" in printed and "PCP" in printed
    assert (home / "exported/net.onnx").exists()


def test_what_needs_the_training_extra_says_so(root):
    assert "[train]" in posebox(root, "estimate", "photos", "--out", "torch", "--engine", "torch", ok=False)
    demo.write_reid_set(root / "home/light/demo-reid", 8, np.random.default_rng(0))
    assert "[train]" in posebox(
        root, "train-model", "demo-reid", "--exp", "tiny", "--data", "light", ok=False
    )


def test_the_light_install_requires_nothing_that_only_training_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for module in TRAINING:
        assert module not in " ".join(project["dependencies"])
        assert module in " ".join(project["optional-dependencies"]["train"])


def test_it_runs_where_no_cache_can_be_written(root, tmp_path):
    """A file in each cache folder's place stops even root, whom permissions do not."""
    shutil.copytree(
        root / "site", tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__", "flic", "market")
    )
    for folder in {path.parent for path in (tmp_path / "site").rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "file").touch()
    script = (
        "import posebox, posebox.pose.max_plus, posebox.reid.metrics as metrics\n"
        "print(posebox.PoseEstimator()('photos/runner.jpg').shape, metrics.__file__)"
    )
    printed = python(root, "-c", script, PYTHONPATH=str(tmp_path / "site"), HOME=str(tmp_path / "file"))
    assert printed.startswith(f"(1, 19, 3) {tmp_path}")


def test_an_experiment_file_trains_from_the_packaged_nets(root):
    home = root / "home"
    demo.write_reid_set(home / "data/demo-reid", 8, np.random.default_rng(0))
    (home / "mine.toml").write_text('base = "tiny"\nengine = "torch"\n[poses]\nmodel = "pedestrian"')
    posebox(root, "train-model", "demo-reid", "--exp", "mine.toml", "--iters", "2", light=False)
    assert (home / "output/demo-reid/mine/model/weights.caffemodel").exists()
    posebox(root, "new-experiment", "market/light", "wider", light=False)
    assert "img_wide" in (home / "experiments/market/wider/net.prototxt").read_text()


def test_help_imports_no_numerical_library():
    script = "import sys; from posebox.tools.cli import main; main(); print(*sys.modules)"
    assert "numpy" not in run(sys.executable, "-c", script, "--help").stdout.split()
