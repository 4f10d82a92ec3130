"""Write a model's nets as ONNX files or as binary caffemodels, for other runtimes to load."""

from argparse import ArgumentParser

from posebox.command import reporting, user_path


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=user_path, help="a model's folder, or a shipped model's name")
    parser.add_argument("--format", choices=("onnx", "caffemodel"), default="onnx", help="default: onnx")
    parser.add_argument("--out", type=user_path, help="a folder (default: NAME-FORMAT, in this folder)")
    options = parser.parse_args()
    from posebox.apps.export import export

    out = options.out or user_path(f"./{options.model.resolve().name}-{options.format}")
    print(f"{out}: {', '.join(export(options.model, options.format, out))}")


if __name__ == "__main__":
    main()
