"""The wheel, used outside the checkout as the README says, with nothing downloaded."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from helpers import ROOT, figure_photo, run
from posebox.datasets import demo
from posebox.formats.images import write_image

README = (ROOT / "README.md").read_text()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs Python with the wheel's posebox, in a folder of a user's images."""
    root = tmp_path_factory.mktemp("installed")
    left_out = shutil.ignore_patterns(".*", "data", "output", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, root / "source", symlinks=True, ignore=left_out)
    run(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", root, root / "source"
    )
    shutil.rmtree(root / "source")
    with zipfile.ZipFile(next(root.glob("*.whl"))) as wheel:
        wheel.extractall(root / "site")
    write_image(root / "home/photos/runner.jpg", figure_photo()[0])
    for index, name in enumerate(("query.jpg", "crops/a.jpg", "crops/b.jpg")):
        write_image(root / "home" / name, figure_photo(index // 2, 110, (64, 128))[0])
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(root / "site"),
        "HOME": str(root),
        "HF_HUB_OFFLINE": "1",
    }

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=root / "home", env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert str(root / "site") in python("-c", "import posebox.tools.cli as cli; print(cli.__file__)")
    return python, root / "home"


def test_the_readmes_commands_and_python_run(installed):
    python, home = installed
    commands = re.findall(r"^    posebox (.*)", README.partition("\n## ")[0], re.MULTILINE)
    printed = [python("-m", "posebox.tools.cli", *shlex.split(each, comments=True)) for each in commands]
    assert all(name in "".join(printed) for name in ("poses.json", "ranks.csv", "Shipped models"))
    assert (home / "found/ranks.csv").read_text().splitlines()[1].startswith("query.jpg,1,a.jpg")
    (example,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    assert python("-c", f"{example}\nprint(keypoints.shape, features.shape)") == "(1, 14, 3) (2, 4110)\n"


def test_an_experiment_file_trains_from_the_packaged_nets(installed):
    python, home = installed
    demo.write_reid_set(home / "data/demo-reid", 8, np.random.default_rng(0))
    (home / "mine.toml").write_text('base = "tiny"\nengine = "torch"\n[poses]\nmodel = "pedestrian"')
    python("-m", "posebox.tools.cli", "train-model", "demo-reid", "--exp", "mine.toml", "--iters", "2")
    assert (home / "output/demo-reid/mine/model/weights.caffemodel").exists()
    python("-m", "posebox.tools.cli", "new-experiment", "market/light", "wider")
    assert "img_wide" in (home / "experiments/market/wider/net.prototxt").read_text()


def test_help_imports_no_numerical_library():
    script = "import sys; from posebox.tools.cli import main; main(); print(*sys.modules)"
    assert "numpy" not in run(sys.executable, "-c", script, "--help").stdout.split()
