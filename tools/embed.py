"""Describe pedestrians' crops for re-identification, adding to a features file."""

from argparse import ArgumentParser

from posebox.command import add_model, finish, model_options, reporting, user_path


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("images", type=user_path, nargs="*", help="files or folders")
    parser.add_argument(
        "--out", type=user_path, required=True, help="an HDF5 file; its crops are not embedded again"
    )
    parser.add_argument("--joints", type=user_path, help="another tool's joints for the crops")
    text = "drop the crops whose image is gone or has changed; no images need be named"
    parser.add_argument("--prune", action="store_true", help=text)
    add_model(parser, "market", "market")
    options = parser.parse_args()
    if not options.images and not options.prune:
        parser.error("name some images, or give --prune")
    from posebox.apps.embed import embed
    from posebox.reid.embedder import Embedder

    embedder = Embedder(**model_options(options))
    finish(*embed(options.images, options.out, embedder, options.joints, options.prune))


if __name__ == "__main__":
    main()
