"""What this machine has, found without installing or unpacking anything."""

import platform
import subprocess
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from posebox.datasets import inria
from posebox.datasets.registry import SOURCES
from posebox.datasets.source import Source
from posebox.engines.caffe_install import cache_prefix, caffe_command, is_packaged, own_caffe
from posebox.engines.devices import gpu_name
from posebox.engines.interface import default_engine
from posebox.engines.machine import hardware, has_bfloat16
from posebox.errors import PoseboxError
from posebox.extras import missing
from posebox.formats.model import RECORD, SHIPPED, weights_file


def _caffe() -> str:
    if not own_caffe() and not (cache_prefix() / "installed").exists():
        later = "installed on first use, or by: posebox install-caffe"
        return later if is_packaged() else "not packaged for this platform; set CAFFE_PYTHON to your own"
    try:
        command = caffe_command()
    except PoseboxError as error:
        return str(error)
    probe = subprocess.run(
        [*command, "-c", "import caffe; print(caffe.__version__)"], capture_output=True, text=True
    )
    if probe.returncode:
        return f"BROKEN: {''.join(probe.stderr.strip().splitlines()[-1:])}, in {command[0]}"
    return f"{probe.stdout.strip()}, in {command[0]}"


def _data_set(source: Source, given: Path | None, data: Path) -> str:
    path = source.locate(given, data)
    if path is None or not path.exists():
        return f"not found: put it at {data / source.names[0]}, or set {source.variable}"
    if path.is_dir() and source is not inria.SOURCE and not source.is_in(source.top_folder(path)):
        return f"{path} has no {source.marker}"
    return str(path)


def survey(data: Path, paths: Mapping[str, Path]) -> dict[str, dict[str, str]]:
    """Under each heading, each thing's state."""
    models = sorted(record.parent for record in SHIPPED.glob(f"*/{RECORD}"))
    return {
        "Machine": {
            "posebox": f"{version('posebox')}, on Python {platform.python_version()}",
            "processor": hardware(""),
            "GPU": gpu_name() or "none that PyTorch can use",
            "mixed precision": "yes" if has_bfloat16() else "no: training runs in float32",
        },
        "Engines": {
            "onnx": f"ONNX Runtime {version('onnxruntime')}",
            "torch": version("torch") if find_spec("torch") else "not installed",
            "caffe": _caffe(),
            "default for the papers": default_engine(),
            "training": f"needs the extra [train], for {', '.join(missing())}" if missing() else "ready",
        },
        "Shipped models": {each.name: f"{weights_file(each).stat().st_size / 1e6:.1f} MB" for each in models},
        "Data sets": {
            source.title: _data_set(source, paths.get(source.variable), data)
            for source in SOURCES.values()
            if source.names
        },
    }
