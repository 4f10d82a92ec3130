"""Find people's joints in photos and videos."""

from argparse import ArgumentParser

from posebox.command import (
    add_model,
    add_people,
    finish,
    model_options,
    parse_with_people,
    reporting,
    user_path,
)


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("images", type=user_path, nargs="+", help="photos, videos or folders")
    parser.add_argument(
        "--out", type=user_path, required=True, help="a folder for poses.json, overlays/ and tracks/"
    )
    add_people(parser)
    parser.add_argument("--coco", action="store_true", help="also write COCO's keypoint results")
    parser.add_argument("--no-overlays", action="store_true", help="draw nothing")
    add_model(parser, "body", "body for everyone in a photo; lsp, flic or pedestrian for one person")
    options = parse_with_people(parser)
    from posebox.apps.estimate import estimate
    from posebox.apps.estimator import PoseEstimator

    outcome = estimate(
        options.images,
        options.out,
        PoseEstimator(**model_options(options), detector=options.detector),
        boxes=options.boxes,
        categories=options.category,
        min_score=options.min_score,
        coco=options.coco,
        overlays=not options.no_overlays,
        rate=options.rate,
    )
    finish(*outcome)


if __name__ == "__main__":
    main()
