"""Write a shipped model's int8.json: ranges from its training data, and a check on data that it never saw.

Packing does this for a model that is trained here. The shipped ones are compressed afterwards, and `lsp` and
`market` hold out too few people for a check, so they are checked on further sets. `market`'s
same.json is written too, from half of its set's test people; nothing else reads a test split.
"""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from posebox.command import reporting, user_path
from posebox.datasets import flic, footage, lsp, market, market_joints
from posebox.datasets.records import Crop, Person, sample
from posebox.formats.calibration import Check, read_calibration
from posebox.formats.images import read_image, write_image
from posebox.formats.video import Video
from posebox.people.boxes import to_sized
from posebox.pipeline import body as body_pipeline
from posebox.pipeline import people as people_pipeline
from posebox.pipeline.mixes import read_mix
from posebox.pipeline.request import Request
from posebox.pipeline.run import Run
from posebox.pose.calibration import Score, calibrate_pose
from posebox.pose.metrics import FLIC, LSP, Protocol
from posebox.pose.photos import Photo
from posebox.pose.record import read_pose_model
from posebox.pose.skeleton import FULL_BODY
from posebox.pose.views import hold_out
from posebox.reid.calibration import calibrate_reid, measure_threshold, threshold_crops
from posebox.reid.embedder import Embedder
from posebox.resources import MODELS

EXTENDED_PEOPLE = 500
LSP_MARGIN, LSP_LONGEST = 20, 160  # in pixels: round a person in LSP's photos, and the longest person
FRAME_STEP, FRAMES_A_CAMERA = 8, 48


def _split(model: str, people: list[Person]) -> tuple[list[Person], list[Person]]:
    """The people whom a model's net trained on, and those who were held out."""
    settings = read_pose_model(Path(model))[1].training["settings"]
    photos = list(dict.fromkeys(person.image for person in people))
    rng = np.random.default_rng([settings["seed"], *b"views"])
    held = {photos[index] for index in hold_out(len(photos), settings["augmentation"]["validation"], rng)[1]}
    return [each for each in people if each.image not in held], [
        each for each in people if each.image in held
    ]


def _pcp(protocol: Protocol) -> Score:
    return lambda estimate, truth: protocol.strict_pcp(estimate, truth)["mean"]


def _limb_length(joints: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(joints[FULL_BODY.limbs], axis=1), axis=-1).sum())


def _framed_as_lsp(people: list[Person], examples: list[Person], scratch: Path) -> list[Person]:
    """Upright, fully labelled people, each cut out and resized as a random one of the examples is."""
    rng = np.random.default_rng(0)
    framed: list[Person] = []
    for person in reversed(people):
        joints = person.joints
        across, down = joints[2:4].mean(0) - joints[8:10].mean(0)  # from the shoulders to the hips
        if not np.isfinite(joints).all() or down <= abs(across):
            continue
        scale = _limb_length(examples[rng.integers(len(examples))].joints) / _limb_length(joints)
        if np.ptp(joints, axis=0).max() * scale > LSP_LONGEST:
            continue
        window = (*joints.min(0) - LSP_MARGIN / scale, *joints.max(0) + LSP_MARGIN / scale)
        photo = Photo.of(read_image(person.image), scale, window)
        framed.append(Person(scratch / f"{len(framed)}.png", photo.locate(joints)))
        write_image(framed[-1].image, photo.pixels)
        if len(framed) == EXTENDED_PEOPLE:
            break
    return framed


def _tracked_crops(folder: Path, scratch: Path) -> list[Crop]:
    """From the first half of each video. Each stretch of frames counts as a camera."""
    crops: list[Crop] = []
    identities: dict[tuple[Path, int], int] = {}
    for each in footage.read(folder):
        for frame in Video(each.video).frames(lambda number, _: (number + 1) % FRAME_STEP == 0):
            shown = (each.frames == frame.number) & each.counts & (frame.number + 1 < each.middle)
            boxes = to_sized(each.boxes[shown]).round().astype(int).tolist()
            for person, (x, y, width, height) in zip(each.people[shown].tolist(), boxes, strict=True):
                pixels = frame.pixels[max(y, 0) : y + height, max(x, 0) : x + width]
                if pixels.shape[:2] == (height, width) and height >= 50:
                    identity = identities.setdefault((each.video, person), len(identities) + 1)
                    camera = (frame.number + 1) // FRAMES_A_CAMERA
                    crops.append(Crop(scratch / f"{len(crops)}.png", identity, camera))
                    write_image(crops[-1].image, pixels)
    return crops


def calibrate_lsp(root: Path, extended: Path, scratch: Path) -> Check | None:
    train, held_out = _split("lsp", lsp.read(root).train)
    more = _framed_as_lsp([*filter(lsp.has_torso, lsp.read_extended(extended))], train, scratch)
    data = f"strict PCP on LSP's {len(held_out)} held-out training photos and {len(more)} of its extended set"
    return calibrate_pose(MODELS / "lsp", train, held_out + more, _pcp(LSP), data)


def calibrate_flic(root: Path) -> Check | None:
    train, held_out = _split("flic", flic.read(root).train)
    data = "strict PCP on FLIC's held-out training people"
    return calibrate_pose(MODELS / "flic", train, held_out, _pcp(FLIC), data)


def calibrate_pedestrian(root: Path, joints: Path) -> Check | None:
    train, held_out = _split("pedestrian", market_joints.read(joints, market.read(root)).train)
    data = "strict PCP against the model-labelled joints of Market-1501's held-out training crops"
    return calibrate_pose(MODELS / "pedestrian", train, held_out, _pcp(LSP), data)


def calibrate_market(root: Path, videos: Path, scratch: Path) -> Check | None:
    crops = market.read(root)
    measure_threshold(MODELS / "market", threshold_crops(crops.gallery))
    train = sample(crops.train, 100, 0)
    keypoints = Embedder(precision="float32").find_joints([read_image(crop.image) for crop in train])
    names = " and ".join(path.stem for path in sorted(videos.glob("*.mp4")))
    data = f"people in the first halves of {names}"
    return calibrate_reid(MODELS / "market", train, keypoints, _tracked_crops(videos, scratch), data)


def calibrate_everyday(model: str, data: Path, scratch: Path) -> Check | None:
    """`people` or `body`, as packing does it."""
    pipeline = people_pipeline if model == "people" else body_pipeline
    pipeline.calibrate(MODELS / model, *read_mix(Run(Request(model, "fast", output=scratch, data=data))))
    calibration = read_calibration(MODELS / model)
    return calibration.check if calibration else None


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=("people", "body", "lsp", "flic", "pedestrian", "market"))
    parser.add_argument("data", type=user_path, help="the folder of its training set, or of all its sets")
    text = "lsp: LSP's extended set; pedestrian: Market-1501's joints; market: videos with MOT's labels"
    parser.add_argument("more", type=user_path, nargs="?", help=text)
    options = parser.parse_args()
    if options.model in ("lsp", "pedestrian", "market") and not options.more:
        parser.error(f"{options.model} needs a second folder")
    with TemporaryDirectory() as scratch:
        match options.model:
            case "people" | "body":
                check = calibrate_everyday(options.model, options.data, Path(scratch))
            case "lsp":
                check = calibrate_lsp(options.data, options.more, Path(scratch))
            case "flic":
                check = calibrate_flic(options.data)
            case "pedestrian":
                check = calibrate_pedestrian(options.data, options.more)
            case _:
                check = calibrate_market(options.data, options.more, Path(scratch))
    print(check)


if __name__ == "__main__":
    main()
