"""Describe pedestrians' crops for re-identification, adding to a features file."""

from argparse import ArgumentParser

from posebox.command import add_model, finish, model_options, reporting, user_path


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("images", type=user_path, nargs="+", help="files or folders")
    parser.add_argument(
        "--out", type=user_path, required=True, help="an HDF5 file; its crops are not embedded again"
    )
    parser.add_argument("--joints", type=user_path, help="another tool's joints for the crops")
    add_model(parser, "market", "market")
    options = parser.parse_args()
    from posebox.formats.images import gather_images
    from posebox.reid.embedder import Embedder
    from posebox.reid.gallery import Gallery

    images = gather_images(options.images)
    added, errors = Gallery(options.out, Embedder(**model_options(options)), options.joints).update(images)
    finish(
        f"{options.out}: {added} crop(s) embedded; {len(images) - added - len(errors)} were there already",
        errors,
    )


if __name__ == "__main__":
    main()
