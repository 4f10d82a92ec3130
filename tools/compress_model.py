"""Copy a trained model at about a quarter of its size, with weights that stock Caffe still loads."""

from argparse import ArgumentParser

from posebox.command import reporting, user_path
from posebox.errors import some_of
from posebox.formats.compression import ROUNDING_ERROR, compress_model


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=user_path, help="a model's folder, or its experiment's")
    parser.add_argument("--out", type=user_path, required=True, help="a folder that holds no model yet")
    text = "round ten times as finely, for a small net whose score would suffer"
    parser.add_argument("--fine", action="store_true", help=text)
    options = parser.parse_args()
    error = ROUNDING_ERROR / 10 if options.fine else ROUNDING_ERROR
    weights, renamed, has_ranges = compress_model(options.model, options.out, error)
    print(f"{weights}: {weights.stat().st_size / 1e6:.1f} MB. Its weights are rounded, so score it again.")
    if renamed:
        changes = some_of(f"{old} is now {new}" for old, new in renamed.items())
        print(f"Caffe cannot load HDF5 weights for a layer with / in its name, so in the copy {changes}.")
    if has_ranges:
        print(
            "It has the model's int8 ranges. Its default is float32, since int8 was scored before rounding."
        )


if __name__ == "__main__":
    main()
