"""Building training data, feeding it, and Make's own cost."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import samples
from measure import Race, Row, Work, time_command
from workloads import WORKLOADS

from posebox import parallel
from posebox.datasets import demo
from posebox.datasets.figures import random_pose
from posebox.engines.caffe_install import caffe_command
from posebox.engines.feeding import Feed
from posebox.engines.machine import has_bfloat16
from posebox.engines.pytorch.network import TorchNetwork
from posebox.formats import netspec
from posebox.formats.database import database_size, encode_datum, write_database
from posebox.formats.images import read_image
from posebox.formats.prototxt import Message
from posebox.parallel import thread_map
from posebox.pose.patches import PatchSampler, write_patches
from posebox.pose.photos import Photo
from posebox.pose.relations import learn_types
from posebox.pose.settings import Augmentation, Patches, Types
from posebox.pose.skeleton import FULL_BODY
from posebox.pose.views import make_views
from posebox.reid.fusion_inputs import InputMaker
from posebox.reid.sampler import FusionSampler
from posebox.reid.settings import Jitter, PoseBox

Reader = Callable[[Path], np.ndarray]
GPU_RATE = 60_000  # the patches that a GPU should be given in a second


def _read_as_caffe(path: Path) -> np.ndarray:
    """convert_imageset's decoder, which is faster than `read_image` and accepts a JPEG that is cut short."""
    return np.asarray(cv2.imread(str(path)))


def _encode_images(read: Reader, paths: list[Path]) -> Iterator[bytes]:
    def encode(some: tuple[Path, ...]) -> list[bytes]:
        return [encode_datum(read(path).transpose(2, 0, 1), 0) for path in some]

    return chain.from_iterable(thread_map(encode, batched(paths, 64)))


def _write_images(folder: Path, read: Reader, paths: list[Path]) -> None:
    write_database(folder, _encode_images(read, paths))


def _decode_images(read: Reader, paths: list[Path]) -> None:
    for _ in _encode_images(read, paths):
        pass


def _write_zeros(path: Path, size: int) -> None:
    """As many bytes as an LMDB has, in a plain file that is synced to the disk."""
    block = bytes(1 << 20)
    with path.open("wb") as file:
        for _ in range(size // len(block)):
            file.write(block)
        os.fsync(file)


def _convert_imageset(folder: Path, listing: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    program = Path(caffe_command()[0]).with_name("convert_imageset")
    subprocess.run([program, "", listing, folder], check=True, capture_output=True)


def databases(scratch: Path) -> Iterator[Row]:
    """JPEG crops to an LMDB of their pixels, synced to the disk; and the two limits on that."""
    for count in (2_000, 20_000):
        paths = samples.images("crops", count, scratch)
        listing = scratch / "list.txt"
        listing.write_text("".join(f"{path} 0\n" for path in paths))
        size = database_size(count, read_image(paths[0]).size)
        peers = {
            "convert_imageset": partial(_convert_imageset, scratch / "theirs", listing),
            "a limit: decoding the crops alone": partial(_decode_images, read_image, paths),
            "a limit: writing as many zeros": partial(_write_zeros, scratch / "zeros", size),
            "ours with OpenCV's decoder": partial(_write_images, scratch / "ours", _read_as_caffe, paths),
        }
        ours = partial(_write_images, scratch / "ours", read_image, paths)
        first, *limits = Race("LMDB", f"{count:,} crops", ours, peers).rows()
        yield first.needs_ratio(2)
        yield from limits


def _lsp_patches(scratch: Path) -> tuple[PatchSampler, np.ndarray]:
    """A sampler of 200 photos' patches, as LSP's `paper` cuts them; and the offsets that types come from."""
    rng = np.random.default_rng(0)
    images = [read_image(path) for path in samples.images("photos", 200, scratch)]
    joints = np.array([random_pose(rng, 0.3) * 150 + np.divide(image.shape[1::-1], 2) for image in images])
    views = make_views(FULL_BODY, joints, np.arange(len(images)), Augmentation(), rng)
    photos = [Photo(image, np.ones(2)) for image in images]
    labels = rng.integers(1, FULL_BODY.class_starts(11)[-1], views.parts.shape[:2])
    sampler = PatchSampler(photos, views, labels, images, 36, Patches(), rng)
    return sampler, views.offsets(FULL_BODY, np.full(len(images), 36))


def patch_writing(scratch: Path) -> Iterator[Row]:
    """The two steps before the paper's pose net trains, on a part of LSP's size, beside one worker."""
    sampler, offsets = _lsp_patches(scratch)
    count = 400_000
    learn_types(offsets[:100], Types(restarts=1), sampler.rng)  # numba compiles
    offsets = offsets[:8000]
    types = partial(learn_types, offsets, Types(), sampler.rng)
    patches = partial(write_patches, scratch / "patches", sampler, count)
    zeros = partial(_write_zeros, scratch / "zeros", database_size(count, 3 * sampler.side**2))
    peers = {"one thread": partial(_with_one_worker, types)}
    yield from Race("Types", f"{len(offsets):,} views, 80 starts", types, peers, 1, False).rows()
    peers = {
        "one process": partial(_with_one_worker, patches),
        "a limit: writing as many zeros": zeros,
    }
    yield from Race("Patches to LMDB", f"{count:,} patches", patches, peers, 1, False).rows()


def _with_one_worker(work: Work) -> None:
    with patch.object(parallel, "MAX_WORKERS", 1):
        work()


def patch_reading(scratch: Path) -> Iterator[Row]:
    """The paper's Data layer with no net attached, from an LMDB that is in the system's cache."""
    recipe = WORKLOADS["paper36"].recipe
    layer = netspec.layers_of(recipe.train, "Data")[0].copy()
    layer.child("data_param").set("source", str(scratch / "patches"))
    write_patches(scratch / "patches", _lsp_patches(scratch)[0], 100_000)
    batches = 200
    count = batches * recipe.batch
    with closing(TorchNetwork(Message.of(layer=layer), phase="TRAIN")) as network:

        def read() -> None:
            for _ in range(batches):
                network.next_batch()

        (row,) = Race("LMDB to the solver", f"{count:,} patches", read).rows()
    rate = count / row.seconds
    yield row.needs(f"{GPU_RATE:,} a second: {rate:,.0f}", rate >= GPU_RATE)


class _Waits:
    """Counts the time that an iterator keeps its reader waiting."""

    def __init__(self, items: Iterator) -> None:
        self.items = items
        self.seconds = 0.0

    def __iter__(self) -> "_Waits":
        return self

    def __next__(self) -> Any:
        start = time.perf_counter()
        item = next(self.items)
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
                maker = InputMaker((shapes["pixels"][3], shapes["pixels"][2]), PoseBox(), 0)
                sample = FusionSampler(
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
