"""Building training data, feeding it, and Make's own cost."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import samples
from measure import Race, Row, time_command
from workloads import WORKLOADS

from posebox.datasets import demo
from posebox.engines.caffe_install import caffe_command
from posebox.engines.feeding import Feed
from posebox.engines.machine import has_bfloat16
from posebox.formats import netspec
from posebox.formats.database import encode_datum, write_database
from posebox.formats.images import read_image
from posebox.parallel import batched, thread_map
from posebox.reid.sampler import TripletSampler
from posebox.reid.settings import Box, Jitter
from posebox.reid.triplets import TripletMaker


def _write_images(folder: Path, paths: list[Path]) -> None:
    def encode(some: list[Path]) -> list[bytes]:
        return [encode_datum(read_image(path).transpose(2, 0, 1), 0) for path in some]

    write_database(folder, (datum for some in thread_map(encode, batched(paths, 64)) for datum in some))


def _convert_imageset(folder: Path, listing: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    program = Path(caffe_command()[0]).with_name("convert_imageset")
    subprocess.run([program, "", listing, folder], check=True, capture_output=True)


def databases(scratch: Path) -> Iterator[Row]:
    """JPEG crops to an LMDB of their pixels, synced to the disk."""
    for count in (2_000, 20_000):
        paths, listing = samples.images("crops", count, scratch), scratch / "list.txt"
        listing.write_text("".join(f"{path} 0\n" for path in paths))
        peer = {"convert_imageset": partial(_convert_imageset, scratch / "theirs", listing)}
        (row,) = Race(
            "LMDB", f"{count:,} crops", partial(_write_images, scratch / "ours", paths), peer
        ).rows()
        yield row.needs_ratio(2)


class _Waits:
    """Counts the time that an iterator keeps its reader waiting."""

    def __init__(self, items: Iterator) -> None:
        self.items, self.seconds = items, 0.0

    def __iter__(self) -> "_Waits":
        return self

    def __next__(self) -> Any:
        start, item = time.perf_counter(), next(self.items)
        self.seconds += time.perf_counter() - start
        return item


def waiting(scratch: Path) -> Iterator[Row]:
    """The share of training spent waiting for a batch, for the nets with the shortest steps."""
    for name, steps in (("small", 40), ("light", 20)):
        workload = WORKLOADS[name]
        with workload.solver("torch", mixed=has_bfloat16()) as solver:
            shapes, net = netspec.input_shapes(workload.recipe.train), vars(solver)["net"]
            waits = _Waits(net._batches)
            if shapes:
                joints = np.tile(
                    np.c_[np.random.default_rng(0).uniform(0, 64, (14, 2)), np.ones(14)], (500, 1, 1)
                )
                maker = TripletMaker((shapes["pixels"][3], shapes["pixels"][2]), Box(), 0)
                sample = TripletSampler(
                    samples.images("crops", 500, scratch), joints, np.zeros(500), maker, Jitter(), shapes
                )
                waits = _Waits(Feed(sample, workload.recipe.batch).batches(workload.recipe.solver, 0))
            with patch.object(net, "_batches", net._batches if shapes else waits):
                train = partial(solver.step, steps, waits if shapes else None)
                train()
                waits.seconds = 0
                (row,) = Race(
                    "Training", f"{steps} steps of {workload.title}", train, rounds=1, warm=False
                ).rows()
        share = waits.seconds / row.seconds
        yield row.needs(f"waits for data under 5% of it: {share:.1%}", share < 0.05)


def through_make(scratch: Path) -> Iterator[Row]:
    """The shipped models on generated sets, and then again with nothing left to do."""
    rng = np.random.default_rng(0)
    for name, unit, write in (
        ("lsp", "photos", demo.write_pose_set),
        ("market", "people", demo.write_reid_set),
    ):
        for count in (20, 200):
            write(data := scratch / f"{name}-{count}", count, rng)
            command = ["make", f"{name}-eval", f"{name.upper()}={data}", f"MODEL={name}", "EXP=", "LIMIT="]
            command += [f"OUTPUT={scratch / 'output'}", f"PYTHON={sys.executable}"]
            yield Row(f"{name}-eval", "make", f"{count // 2} test {unit}", *time_command(command))
        yield Row(f"{name}-eval", "make", "up to date", *time_command(command))
