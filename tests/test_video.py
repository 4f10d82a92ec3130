"""Reading videos that another library wrote, and linking boxes into tracks."""

from fractions import Fraction

import av
import numpy as np
import pytest

import posebox.command  # noqa: F401 (it sets FFmpeg's options, as every command does)
from posebox import PoseboxError
from posebox.formats.video import Sampling, Video
from posebox.people.joining import MEMORY, Tracklet, join
from posebox.people.tracklets import Sight, Tracker
from posebox.people.tracks import Tracks
from posebox.reid.assembling import assemble

STEADY = np.arange(100) * 0.04
VARYING = np.r_[np.arange(50) * 0.04, 2 + np.arange(50) * 0.5]


def encode(path, codec, times, rotation=0, **options):
    """Frame n is the grey 2n, with a white corner."""
    with av.open(str(path), "w", options=options) as file:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = file.add_stream(codec, rate=25, options={"g": "12", **quiet})
        stream.cctx.width, stream.cctx.height = 128, 96
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if times is not STEADY:
            stream.cctx.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, time in enumerate(times):
            pixels = np.full((96, 128, 3), 2 * number, np.uint8)
            pixels[:20, :20] = 255
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
            frame.pts, frame.time_base = round(time * 1000), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def number_of(pixels):
    return np.median(pixels) / 2


@pytest.mark.parametrize(
    "name, codec, times",
    [
        ("a.mp4", "libx264", VARYING),
        ("it's %d é.MOV", "libx265", VARYING),
        ("a.webm", "libvpx-vp9", VARYING),
        ("late.mkv", "libx264", VARYING + 3),
        ("a.avi", "mjpeg", STEADY),
        ("a.ts", "libx264", STEADY),
        ("a.mpg", "mpeg2video", STEADY),
    ],
)
def test_frames_have_their_true_times_and_can_be_found_again(tmp_path, name, codec, times):
    video = Video(encode(tmp_path / name, codec, times))
    frames = list(video.frames())
    np.testing.assert_allclose([frame.time for frame in frames], times - times[0], atol=0.002)
    np.testing.assert_allclose([number_of(frame.pixels) for frame in frames], range(100), atol=3)
    for chosen in ([3, 4, 97], [80], [0, 60, 99]):
        again = list(video.frames_at(frames[number].time for number in chosen))
        for number, (_, pixels) in zip(chosen, again, strict=True):
            np.testing.assert_array_equal(pixels, frames[number].pixels)


def test_sampling_goes_by_time_and_not_by_count(tmp_path):
    video = Video(encode(tmp_path / "a.mp4", "libx264", VARYING))
    assert [frame.time for frame in video.frames(Sampling(1))] == list(range(27))
    assert [frame.number for frame in video.frames(Sampling(1, 1, {7, 30, 31, 60}))] == [30, 60]


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_phones_rotation_is_obeyed(tmp_path, rotation):
    upright, turned = (
        next(Video(encode(tmp_path / f"{each}.mov", "libx264", STEADY, each)).frames())
        for each in (0, rotation)
    )
    np.testing.assert_array_equal(turned.pixels, np.rot90(upright.pixels, rotation // 90))


@pytest.mark.parametrize("name, codec", [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg")])
def test_a_cut_file_is_named_after_its_frames_are_given(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, STEADY, **({"movflags": "faststart"} if name == "a.mp4" else {}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    frames = []
    with pytest.raises(
        PoseboxError, match=rf"{name}: it is cut short or damaged, and ends at \d.\d s of its 4.0"
    ):
        frames.extend(Video(path).frames())
    assert len(frames) > 25


@pytest.mark.parametrize("content", [b"", b"not a video", b"ffconcat version 1.0\nfile real.mp4\n"])
def test_what_is_no_video_is_refused(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "real.mp4", "libx264", STEADY)
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(PoseboxError, match=r"a\.mp4: cannot be read as a video"):
        list(Video(tmp_path / "a.mp4").frames())


def test_a_tracklet_never_changes_its_person_as_people_cross_and_the_camera_pans():
    rng = np.random.default_rng(0)
    backdrop = rng.integers(90, 160, (30, 150, 3), np.uint8).repeat(10, 0).repeat(10, 1)
    colours = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
    tracker = Tracker(0.5)
    owners = {}
    for step in range(60):
        pan = 10 * step + 50 * (step > 30)  # with one jolt of half a person's height
        image = backdrop[:, pan : pan + 600].copy()
        lefts = np.array([200 + 12 * step, 560 + 3 * step, 380 + 9 * step]) - pan
        boxes = np.c_[lefts, [100, 104, 96], lefts + 40, [200, 204, 196], np.full(3, 0.9)]
        shown = np.flatnonzero((lefts > 0) & (lefts < 560))
        for person in shown:
            left, top, right, bottom = boxes[person, :4].astype(int)
            image[top:bottom, left:right] = colours[person]
        order = rng.permutation(shown)
        seen = boxes[order] + np.c_[rng.normal(0, 1.5, (len(order), 4)), np.zeros(len(order))]
        for person, number in zip(order, tracker(step / 7.5, Sight.of(image, seen)), strict=True):
            assert owners.setdefault(number, person) == person
    assert len(owners) < 15  # people who overlap for a while are cut apart, but not in every frame


def piece(start, end, x, look, speed=0):
    times = np.arange(start, end, 0.2)
    lefts = x + speed * (times - start)
    boxes = np.c_[lefts, np.zeros(len(times)), lefts + 40, np.full(len(times), 100)]
    return Tracklet(times, boxes, np.array(look, float), 1)


def test_pieces_are_joined_by_looks_and_by_where_they_reappear():
    red, blue, half = (1, 0, 0), (0, 1, 0), (0.5, 0, 0.87)
    assert join([piece(0, 2, 0, red), piece(0, 9, 300, blue), piece(40, 42, 500, red)]).tolist() == [1, 2, 1]
    assert join([piece(0, 5, 0, red), piece(4, 9, 50, red)]).tolist() == [1, 2]  # seen at once
    assert join([piece(0, 2, 0, red), piece(2.2, 4, 900, red)]).tolist() == [1, 2]  # too fast
    assert join([piece(0, 2, 0, red), piece(MEMORY + 40, MEMORY + 42, 0, red)]).tolist() == [1, 2]
    assert join([piece(0, 2, 0, red, 100), piece(2.5, 4, 250, half, 100)]).tolist() == [1, 1]
    assert join([piece(0, 2, 0, red, 100), piece(2.5, 4, 20, half, -100)]).tolist() == [1, 2]
    assert join([]).tolist() == []


@pytest.mark.parametrize(
    "score, confidence, tracks", [(0.65, 0.05, 0), (0.65, 0.4, 1), (0.95, 0.05, 1), (0.3, 0.9, 0)]
)
def test_a_track_of_doubtful_boxes_is_kept_only_if_it_has_joints(score, confidence, tracks):
    segment = {
        "rows": np.array([(0, frame, frame / 7.5, 10, 10, 40, 90, score) for frame in range(8)]),
        "features": np.ones((1, 4)),
        "keypoints": np.full((1, 14, 3), confidence),
        "views": np.array([[(3, 0.5), (0, 0)]]),
    }
    followed = assemble([segment], 0.6, 7.5, 4)
    assert len(followed.features) == tracks
    assert len(followed.tracks.frames) == 8 * tracks


def test_someone_who_has_two_boxes_for_a_moment_has_one_track_and_one_box_a_frame():
    def rows(tracklet, frames):
        return [(tracklet, frame, frame / 7.5, 2 * frame, 10, 30 + 2 * frame, 90, 0.9) for frame in frames]

    def tracks_of(second):
        segment = {
            "rows": np.array(sorted(rows(0, range(20)) + rows(1, second), key=lambda row: row[1])),
            "features": np.ones((2, 4)),
            "keypoints": np.full((2, 14, 3), 0.6),
            "views": np.array([[(3, 0.5)], [(20, 0.6)]]),
        }
        return assemble([segment], 0.6, 7.5, 4)

    followed = tracks_of(range(18, 40))
    assert followed.tracks.frames.tolist() == [*range(40)]
    assert followed.tracks.frames[followed.views[0]].tolist() == [19, 3]
    assert len(tracks_of(range(5, 40)).features) == 2  # so long together, they are two people


def test_mots_rows_fill_short_gaps_and_not_long_ones():
    frames = np.array([0, 4, 4, 100])
    values = np.array([[0, 0, 10, 20, 1], [8, 0, 18, 20, 1], [50, 0, 60, 20, 1], [0, 0, 10, 20, 1]])
    rows = Tracks(np.array([1, 1, 2, 1]), frames, frames / 10, values).mot_rows(7.5)
    assert rows[:, :3].tolist() == [
        [1, 1, 0],
        [2, 1, 2],
        [3, 1, 4],
        [4, 1, 6],
        [5, 1, 8],
        [5, 2, 50],
        [101, 1, 0],
    ]
