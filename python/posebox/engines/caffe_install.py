"""Finding a Python with pycaffe: the user's own, or conda-forge's build in a per-user cache."""

import logging
import os
import platform
import shutil
import subprocess
from pathlib import Path

from posebox.errors import PoseboxError
from posebox.formats.files import digest, locked, require_space
from posebox.progress import log
from posebox.resources import cache_folder

CHANNEL = "conda-forge"
CAFFE = "caffe ==1.0 py38h651ffd7_210"
# Caffe's own list of dependencies no longer solves to a working environment. This one does.
LIBRARIES = [
    "python=3.8", "libopencv=4.3", "boost=1.72", "gflags=2.2", "glog=0.4", "hdf5=1.10.6", "libprotobuf=3.12",
    "protobuf=3.12", "lmdb", "leveldb", "snappy=1.1", "openblas", "scikit-image", "scipy", "six",
    "libgfortran-ng=7", "numpy<1.24", "libblas * *openblas",
]  # fmt: skip
_DISK_BYTES = 3 * 10**9


def is_packaged() -> bool:
    """Whether conda-forge has Caffe for this platform."""
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def own_caffe() -> str:
    """The Python with the user's own pycaffe, if they name one."""
    return os.environ.get("CAFFE_PYTHON", "")


def cache_prefix() -> Path:
    """Where the packaged Caffe goes."""
    return cache_folder() / f"caffe-{digest([CAFFE, LIBRARIES])}"


async def _download(prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    gateway = Gateway()
    log.info("  1/3 choosing packages from %s", CHANNEL)
    records = await solve([CHANNEL], LIBRARIES, gateway=gateway, virtual_packages=VirtualPackage.detect())
    found = await gateway.query([CHANNEL], ["linux-64"], [CAFFE], recursive=False)
    records += [record for source in found for record in source]
    log.info("  2/3 downloading and unpacking %d packages", len(records))
    await install(records, prefix, show_progress=log.isEnabledFor(logging.INFO))


def install_caffe(prefix: Path) -> None:
    """Install Caffe unless a finished install is there. What an interrupted one left is discarded."""
    finished = prefix / "installed"
    if finished.exists():
        return
    with locked(prefix.with_suffix(".lock")):
        if finished.exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        require_space(prefix.parent, _DISK_BYTES, "Caffe")
        log.info("Installing BVLC Caffe 1.0 into %s (once; a 450 MB download)", prefix)
        import asyncio  # slow to import, and every command imports this module

        try:
            asyncio.run(_download(prefix))
        except Exception as error:  # rattler's errors share no base class
            raise PoseboxError(f"{prefix}: could not install Caffe from {CHANNEL}: {error}") from error
        log.info("  3/3 checking that it imports")
        check = subprocess.run([prefix / "bin/python", "-I", "-c", "import caffe"], capture_output=True)
        if check.returncode:
            raise PoseboxError(f"{prefix}: Caffe does not import: {check.stderr.decode(errors='replace')}")
        finished.touch()


def caffe_command() -> list[str]:
    """The command that starts a Python with pycaffe, installing one if it has to."""
    own = own_caffe()
    if own:
        found = shutil.which(Path(own).expanduser())
        if not found:
            raise PoseboxError(f"{own}: CAFFE_PYTHON must name a Python program that can import caffe")
        return [str(found)]
    if not is_packaged():
        raise PoseboxError(
            "Caffe is packaged for Linux on x86-64 only. "
            "Use ENGINE=torch, or set CAFFE_PYTHON to a Python with your own pycaffe."
        )
    prefix = cache_prefix()
    install_caffe(prefix)
    return [str(prefix / "bin/python"), "-I"]  # -I: the user's PYTHONPATH is for another Python
