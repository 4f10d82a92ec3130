"""The benchmark's inputs: training images of the real sets where data/ has them, or else generated ones."""

import os
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from measure import ROOT

from posebox.datasets import demo, lsp, market
from posebox.datasets.footage import Footage
from posebox.datasets.source import Source
from posebox.formats.images import list_images, read_image, rescale, resize, write_image
from posebox.formats.video import Sampling, Video
from posebox.people.tracklets import crop_of
from posebox.progress import log
from posebox.reid.metrics import Labelled

_REAL = {"photos": (lsp.SOURCE, "images"), "crops": (market.SOURCE, "bounding_box_train")}


def origin(kind: str) -> Path | None:
    """The folder of real photos or crops, if there is one."""
    source, folder = _REAL[kind]
    root = source.locate(None, ROOT / "data")
    return source.top_folder(root) / folder if root and root.is_dir() else None


def images(kind: str, count: int, scratch: Path) -> list[Path]:
    """Some "photos" or "crops"."""
    folder = origin(kind) or scratch / kind
    if not folder.exists():
        (demo.write_pose_set if kind == "photos" else demo.write_reid_set)(
            folder, 100, np.random.default_rng(0)
        )
    return list(islice(cycle(list_images(folder)[:1000]), count))


def folder_of(kind: str, count: int, scratch: Path) -> Path:
    """A folder of them. Twenty are repeated, so that the caches of sizes fill alike for any count."""
    folder = scratch / f"{count}-{kind}"
    folder.mkdir(exist_ok=True)
    for index, path in enumerate(islice(cycle(images(kind, 20, scratch)), count)):
        (folder / f"{index}.jpg").write_bytes(path.read_bytes())
    return folder


def photos_of_many_sizes(count: int, scratch: Path) -> Path:
    """A folder of photos, each enlarged up to twice."""
    folder = scratch / f"{count}-sizes"
    rng = np.random.default_rng(0)
    for index, path in enumerate(images("photos", count, scratch)):
        write_image(folder / f"{index}.jpg", rescale(read_image(path), rng.uniform(1, 2))[0])
    return folder


def large_photo(scratch: Path, with_person: bool) -> Path:
    """12 megapixels of blurred blotches, and maybe a person a fifth as tall as the photo is wide."""
    rng = np.random.default_rng(0)
    path = scratch / f"large-{with_person}.jpg"
    photo = cv2.resize(
        rng.integers(60, 200, (30, 40, 3), np.uint8), (4000, 3000), interpolation=cv2.INTER_CUBIC
    )
    if with_person:
        person = read_image(images("photos", 1, scratch)[0])
        person = resize(person, 1000 * person.shape[1] // len(person), 1000)
        photo[1500:2500, 600 : 600 + person.shape[1]] = person
    write_image(path, photo + rng.integers(6, size=photo.shape, dtype=np.uint8))
    return path


def features(queries: int, gallery: int, width: int = 512) -> list[Labelled]:
    """Noisy views of 750 people by six cameras, about as hard as Market-1501; beyond 20,000, strangers."""
    rng = np.random.default_rng(0)
    splits = []
    people = rng.standard_normal((751, width), np.float32) * np.sign(np.arange(751))[:, None].astype(
        np.float32
    )
    for count in (queries, gallery):
        identities = np.where(np.arange(count) < 20_000, 1 + np.arange(count) % 750, 0)
        rows = rng.standard_normal((count, width), np.float32)
        rows[:20_000] += 0.42 * people[identities[:20_000]]
        rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
        splits.append(Labelled(rows, identities, 1 + np.arange(count) // 750 % 6))
    return splits


def data_set(source: Source) -> Path | None:
    """A set's folder, if data/ has it."""
    root = source.locate(None, ROOT / "data")
    if not (root and root.is_dir()):
        log.info("%s is left out: it is not in data/", source.title)
        return None
    return source.top_folder(root)


def model(name: str) -> str:
    """`people` or `body`: the folder that the variable DETECTOR or BODY names, or else the shipped one."""
    return os.environ.get("DETECTOR" if name == "people" else "BODY") or name


def labelled_crops(video: Footage, sampling: Sampling) -> Iterator[tuple[int, int, np.ndarray]]:
    """The frame, the person and the pixels of each labelled box in some frames, but for the smallest."""
    for frame in Video(video.video).frames(sampling):
        shown = (video.frames == frame.number) & video.counts
        for person, box in zip(video.people[shown].tolist(), video.boxes[shown], strict=True):
            pixels = crop_of(frame.pixels, box)
            if pixels.shape[1] >= 16:
                yield frame.number, person, pixels.copy()
