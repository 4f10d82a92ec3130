"""Rank a gallery of pedestrians' crops by their likeness to each query."""

from argparse import ArgumentParser

from posebox.command import add_model, count, finish, model_options, reporting, user_path


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=user_path, nargs="+", help="files or folders")
    parser.add_argument(
        "--gallery", type=user_path, required=True, help="a folder, or a file from posebox embed"
    )
    parser.add_argument("--out", type=user_path, required=True, help="a folder for ranks.csv and index.html")
    parser.add_argument("--top", type=count, default=20, help="the ranks to list for each query (20)")
    parser.add_argument("--joints", type=user_path, help="another tool's joints for the crops")
    add_model(parser, "market", "market")
    options = parser.parse_args()
    from posebox.apps.search import search
    from posebox.reid.embedder import Embedder

    embedder = Embedder(**model_options(options))
    finish(*search(options.queries, options.gallery, options.out, embedder, options.top, options.joints))


if __name__ == "__main__":
    main()
