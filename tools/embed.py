"""Describe the people in crops, photos and videos, adding to a gallery's file."""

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
    parser.add_argument("images", type=user_path, nargs="*", help="crops, photos, videos or folders")
    parser.add_argument(
        "--out", type=user_path, required=True, help="an HDF5 file; what it has is not embedded again"
    )
    parser.add_argument("--joints", type=user_path, help="another tool's joints for the crops")
    text = "drop the rows whose file is gone or has changed; no images need be named"
    parser.add_argument("--prune", action="store_true", help=text)
    add_people(parser, kinds=True)
    add_model(parser, "market", "market")
    options = parse_with_people(parser)
    if not options.images and not options.prune:
        parser.error("name some images, or give --prune")
    from posebox.apps.choices import Choices
    from posebox.apps.embed import embed
    from posebox.reid.embedder import Embedder

    embedder = Embedder(**model_options(options))
    finish(*embed(options.images, options.out, embedder, options.joints, options.prune, Choices.of(options)))


if __name__ == "__main__":
    main()
