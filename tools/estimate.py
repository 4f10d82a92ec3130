"""Find a person's joints in each photo, or in each box."""

from argparse import ArgumentParser

from posebox.command import add_model, finish, model_options, reporting, user_path
from posebox.limits import MIN_BOX_SCORE


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("images", type=user_path, nargs="+", help="files or folders")
    parser.add_argument("--out", type=user_path, required=True, help="a folder for poses.json and overlays/")
    text = "people's boxes: a CSV, COCO's or AlphaPose's JSON, MOT's text file, or YOLO's file or folder"
    parser.add_argument("--boxes", type=user_path, help=text)
    text = "the name or id of the boxes' category that is people, if that cannot be told; may be repeated"
    parser.add_argument("--category", action="append", default=[], help=text)
    text = f"leave out the boxes that score under this (default: {MIN_BOX_SCORE})"
    parser.add_argument("--min-score", type=float, default=MIN_BOX_SCORE, help=text)
    parser.add_argument("--coco", action="store_true", help="also write COCO's keypoint results")
    parser.add_argument("--no-overlays", action="store_true", help="draw nothing")
    add_model(parser, "lsp", "lsp for whole bodies, flic for upper ones, pedestrian for tight boxes")
    options = parser.parse_args()
    if options.category and not options.boxes:
        parser.error("--category is for --boxes")
    from posebox.apps.estimate import estimate
    from posebox.pose.estimator import PoseEstimator

    outcome = estimate(
        options.images,
        options.out,
        PoseEstimator(**model_options(options)),
        boxes=options.boxes,
        categories=options.category,
        min_score=options.min_score,
        coco=options.coco,
        overlays=not options.no_overlays,
    )
    finish(*outcome)


if __name__ == "__main__":
    main()
