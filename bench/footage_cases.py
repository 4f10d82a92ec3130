"""Tracks, searches and the same-person threshold, on the second half of each labelled video in data/."""

import shutil
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import samples
from measure import POSEBOX, Row, Standing, time_command
from peer_cases import Contender

from posebox import Detector, Embedder, PoseboxError
from posebox.datasets import footage, market, viper
from posebox.datasets.footage import Footage
from posebox.datasets.records import Crop, sample_by_identity
from posebox.formats.boxes import read_boxes
from posebox.formats.images import write_image
from posebox.formats.video import Frame, Sampling, Video, write_video
from posebox.limits import VIDEO_RATE
from posebox.parallel import thread_map
from posebox.people.boxes import overlaps, to_corners
from posebox.people.tracklets import crop_of
from posebox.people.tracks import Tracks
from posebox.reid.assembling import Followed
from posebox.reid.following import Follower
from posebox.reid.looking import FrameBoxes
from posebox.reid.same import read_threshold

LEAD = 5  # points of IDF1 over ByteTrack
APART = 2  # seconds between a query and the frames that are searched
LEAST_FOUND = 85  # percent
REAL_TIME = {"PETS09-S2L1": 5, "MOT16-11": 2}


def _videos() -> list[Footage]:
    root = samples.data_set(footage.SOURCE)
    return footage.read(root) if root else []


def _box_sources(video: Footage) -> dict[str, FrameBoxes]:
    """Our detector, and the one whose boxes come with the video."""
    sources = {"`people`": FrameBoxes(Detector(samples.model("people")))}
    given = video.video.with_suffix(".det.txt")
    if given.exists():
        boxes = read_boxes(given, {video.video.name: video.video}).by_image
        sources["det.txt"] = FrameBoxes(boxes[video.video.name])
    return sources


def _second_half(video: Footage, find: FrameBoxes) -> dict[int, np.ndarray]:
    """The boxes in each frame that is looked at."""
    clip = Video(video.video)
    frames = clip.frames(Sampling(VIDEO_RATE, video.middle / clip.rate))
    return dict(thread_map(lambda frame: (frame.number, find(frame)), frames))


def _follow(video: Footage, boxes: dict[int, np.ndarray], sure: float, embedder: Embedder) -> Followed:
    follower = Follower(lambda frame: boxes[frame.number], sure, embedder, VIDEO_RATE, frozenset(boxes))
    with TemporaryDirectory() as scratch:
        return follower(video.video, Path(scratch))[0]


def _byte_tracks(boxes: dict[int, np.ndarray], rate: float, scratch: Path) -> Tracks | None:
    peer = Contender("ByteTrack", "bytetrack", {"rate": min(rate, VIDEO_RATE)}, "bytetrack", warm_up=1)
    if not peer.is_present():
        return None
    numbers = peer.run([rows.tolist() for rows in boxes.values()], scratch).answers
    frames = np.repeat(list(boxes), [len(rows) for rows in boxes.values()])[numbers > 0]
    return Tracks(
        numbers[numbers > 0], frames, frames / rate, np.concatenate(list(boxes.values()))[numbers > 0]
    )


def _idf1(video: Footage, tracks: Tracks) -> float:
    """By motmetrics, on every frame. Both trackers' boxes are filled in alike between the sampled ones."""
    import motmetrics

    rows = tracks.mot_rows(VIDEO_RATE)
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for frame in range(video.middle, video.frames.max() + 1):
        truth = (video.frames == frame) & video.counts
        found = rows[rows[:, 0] == frame + 1]
        distances = 1 - overlaps(video.boxes[truth], to_corners(found[:, 2:6]))
        accumulator.update(
            video.people[truth], found[:, 1].astype(int), np.where(distances > 0.5, np.nan, distances)
        )
    return 100 * float(motmetrics.metrics.create().compute(accumulator, metrics=["idf1"]).idf1.iloc[0])


def _who(video: Footage, tracks: Tracks) -> np.ndarray:
    """The labelled person in each row's box, or -1."""
    people = []
    for frame, box in zip(tracks.frames, tracks.values, strict=True):
        shown = (video.frames == frame) & video.counts
        fits = overlaps(box[None], video.boxes[shown])[0]
        people.append(video.people[shown][fits.argmax()] if fits.max(initial=0) >= 0.5 else -1)
    return np.array(people)


def _moments(video: Footage, frames: list[int], gap: float) -> dict[int, list[int]]:
    """A few frames, each with the people who are asked for from it. All who stay long enough are."""
    seen = {frame: set(video.people[(video.frames == frame) & video.counts].tolist()) for frame in frames}
    able = {
        frame: {
            each
            for each in people
            if sum(each in seen[other] for other in frames if abs(other - frame) >= gap) >= 4
        }
        for frame, people in seen.items()
    }
    moments = {}
    while any(able.values()):
        frame = max(able, key=lambda each: len(able[each]))
        moments[frame] = sorted(able[frame])
        able = {other: people.difference(moments[frame]) for other, people in able.items()}
    return moments


def _found_first(video: Footage, boxes: dict[int, np.ndarray], sure: float, embedder: Embedder) -> np.ndarray:
    """For each person: whether the first track is right, and whether any track has them at all.

    A track is right if it is the one that is most often theirs, or is mostly theirs.
    """
    clip = Video(video.video)
    gap = APART * clip.rate
    outcomes = []
    for moment, people in _moments(video, list(boxes), gap).items():
        followed = _follow(
            video, {n: rows for n, rows in boxes.items() if abs(n - moment) >= gap}, sure, embedder
        )
        who = _who(video, followed.tracks)
        ((_, pixels),) = clip.frames_at([moment / clip.rate])
        for person in people:
            (box,) = video.boxes[(video.frames == moment) & (video.people == person)]
            first = 1 + int((followed.features @ embedder(crop_of(pixels, box))[0]).argmax())
            theirs = np.bincount(followed.tracks.tracks[who == person], minlength=1)
            is_mostly_theirs = (who[followed.tracks.tracks == first] == person).mean() > 0.5
            outcomes.append((theirs.argmax() == first or is_mostly_theirs, theirs.any()))
    return np.array(outcomes).T


def tracking(scratch: Path) -> Iterator[Row | Standing]:
    """IDF1 beside ByteTrack's on the same boxes; and whether a person's crop finds their track."""
    embedder = Embedder()
    for video in _videos():
        clip = Video(video.video)
        for name, find in _box_sources(video).items():
            boxes = _second_half(video, find)
            start = time.perf_counter()
            ours = _idf1(video, _follow(video, boxes, find.sure, embedder).tracks)
            row = Row("Tracks", "API", f"{video.video.stem}, {name}", time.perf_counter() - start, 0)
            right, is_tracked = _found_first(video, boxes, find.sure, embedder)
            found = 100 * float(np.mean(right))
            scores = {
                "IDF1": ours,
                f"% of {len(right)} people found first": found,
                f"% of the {is_tracked.sum()} who have a track": 100 * float(right[is_tracked].mean()),
            }
            yield Standing(row.input, "posebox", 0, scores)
            theirs = _byte_tracks(boxes, clip.rate, scratch)
            if theirs:
                score = _idf1(video, theirs)
                yield Standing(row.input, "ByteTrack", 0, {"IDF1": score})
                row.needs(f"IDF1 {LEAD} over ByteTrack's", ours >= score + LEAD)
            yield row.needs(f"{LEAST_FOUND}% found first", found >= LEAST_FOUND)


def _labelled_crops(video: Footage, scratch: Path) -> list[Crop]:
    """Everyone's box every two seconds. Each moment counts as a camera."""
    sampling = Sampling(1 / APART, video.middle / Video(video.video).rate)
    crops: list[Crop] = []
    for frame, person, pixels in samples.labelled_crops(video, sampling):
        crops.append(Crop(scratch / f"{video.video.stem}-{len(crops)}.png", person, frame))
        write_image(crops[-1].image, pixels)
    return crops


def same_person(scratch: Path) -> Iterator[Standing]:
    """Pairs of crops from different cameras, from the half of each set that no choice was made on."""
    embedder = Embedder()
    threshold = read_threshold(embedder.folder)
    if threshold is None:
        raise PoseboxError(f"{embedder.folder}: it has no threshold; run bench/calibrate_shipped.py")
    sets = {video.video.stem: _labelled_crops(video, scratch) for video in _videos()}
    if root := samples.data_set(market.SOURCE):
        gallery = market.read(root).gallery
        others = set(sorted({crop.identity for crop in gallery if crop.identity > 0})[1::2])
        sets["Market-1501"] = sample_by_identity(
            [crop for crop in gallery if crop.identity in others], 1200, 0
        )
    if root := samples.data_set(viper.SOURCE):
        pairs = viper.read(root)
        sets["VIPeR"] = [crop for crop in pairs.query + pairs.gallery if int(crop.image.name[:3]) % 2]
    for name, crops in sets.items():
        features = embedder([crop.image for crop in crops])
        distances = np.sqrt(np.maximum(2 - 2 * features @ features.T, 0))
        is_match = distances <= threshold.distances(features, features.mean(0))[:, None]
        people, cameras = np.array([(crop.identity, crop.camera) for crop in crops]).T
        is_same = people[:, None] == people
        counts = cameras[:, None] != cameras
        scores = {
            "% false": is_match[counts & ~is_same].mean(),
            "% missed": 1 - is_match[counts & is_same].mean(),
        }
        yield Standing(
            f"same person, {name}",
            "posebox `market`",
            0,
            {kind: 100 * float(share) for kind, share in scores.items()},
        )


def _search(video: Path, detector: str, scratch: Path, fresh: bool = True) -> tuple[float, float]:
    if fresh:
        shutil.rmtree(scratch / "found", ignore_errors=True)
    query = samples.images("crops", 1, scratch)[0]
    return time_command(
        [*POSEBOX, "search", query, "--gallery", video, "--detector", detector, "--out", scratch / "found"]
    )


def _looped(video: Path, minutes: int, scratch: Path) -> Path:
    clip = Video(video)
    frames: Iterator[Frame] = (frame for _ in cycle([0]) for frame in clip.frames())
    path = scratch / f"{minutes}.mp4"
    write_video(path, (frame.pixels for frame in islice(frames, round(60 * minutes * clip.rate))), clip.rate)
    return path


def footage_search(scratch: Path) -> Iterator[Row]:
    """From a cold process to the page, by the clock."""
    detector = samples.model("people")
    videos = [each.video for each in _videos()]
    for video in videos:
        length = Video(video).seconds
        row = Row("search", "command", video.name, *_search(video, detector, scratch), "its length", length)
        yield row.needs_ratio(REAL_TIME.get(video.stem, 1))
        yield Row("search again", "command", video.name, *_search(video, detector, scratch, fresh=False))
    for video in [each for each in videos if each.stem.startswith("PETS")]:
        short, long = (
            Row(
                "search",
                "command",
                f"{minutes} min of {video.stem}",
                *_search(_looped(video, minutes, scratch), detector, scratch),
            )
            for minutes in (1, 10)
        )
        yield short
        yield long.needs("flat memory", long.peak_mb < 1.25 * short.peak_mb)
