"""Copy a trained model at about a quarter of its size, with weights that stock Caffe still loads."""

from argparse import ArgumentParser

from posebox.command import reporting, user_path
from posebox.formats.compression import compress_model


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=user_path)
    parser.add_argument("--out", type=user_path, required=True, help="a folder that holds no model yet")
    options = parser.parse_args()
    weights = compress_model(options.model, options.out)
    print(f"{weights}: {weights.stat().st_size / 1e6:.1f} MB. Its weights are rounded, so score it again.")


if __name__ == "__main__":
    main()
