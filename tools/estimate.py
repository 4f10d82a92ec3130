"""Find a person's joints in each photo, or in each box."""

from argparse import ArgumentParser

from posebox.command import add_model, finish, model_options, reporting, user_path


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("images", type=user_path, nargs="+", help="files or folders")
    parser.add_argument("--out", type=user_path, required=True, help="a folder for poses.json and overlays/")
    parser.add_argument(
        "--boxes", type=user_path, help="a CSV of file_name, x, y, width, height; or COCO's JSON"
    )
    parser.add_argument("--coco", action="store_true", help="also write COCO's keypoint results")
    parser.add_argument("--no-overlays", action="store_true", help="draw nothing")
    add_model(parser, "lsp", "lsp for whole bodies, flic for upper ones, pedestrian for tight boxes")
    options = parser.parse_args()
    from posebox.formats.boxes import read_boxes
    from posebox.formats.images import gather_images
    from posebox.pose.estimator import PoseEstimator
    from posebox.report.overlays import OVERLAYS, POSES, Estimation

    images = gather_images(options.images, without=options.out / OVERLAYS)
    boxes = read_boxes(options.boxes, images) if options.boxes else None
    estimator = PoseEstimator(**model_options(options))
    tally = Estimation(estimator, images, options.out, boxes, not options.no_overlays).run(options.coco)
    said = f"{options.out / POSES}: {tally.poses} pose(s)"
    said += f'; {tally.nobody} probably of nobody, with "found": false' * bool(tally.nobody)
    said += f"; {len(images) - len(boxes)} image(s) have no box" if boxes and len(boxes) < len(images) else ""
    finish(said, tally.errors)


if __name__ == "__main__":
    main()
