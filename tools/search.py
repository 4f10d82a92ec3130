"""Find a person among crops, photos and videos."""

from argparse import ArgumentParser

from posebox.command import (
    add_model,
    add_people,
    count,
    finish,
    model_options,
    parse_with_people,
    reporting,
    user_path,
)


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    text = "crops, photos or folders; photo.jpg#2 is its second person from the left, and a.mp4@12.5 a moment"
    parser.add_argument("queries", type=user_path, nargs="+", help=text)
    parser.add_argument(
        "--together", action="store_true", help="the queries all show one person, and make one query"
    )
    parser.add_argument(
        "--gallery",
        type=user_path,
        nargs="+",
        action="extend",
        required=True,
        help="crops, photos, videos or folders; or one file from posebox embed",
    )
    parser.add_argument("--out", type=user_path, required=True, help="a folder for ranks.csv and index.html")
    parser.add_argument("--top", type=count, default=20, help="the ranks to list for each query (20)")
    parser.add_argument("--joints", type=user_path, help="another tool's joints for the crops")
    add_people(parser, kinds=True)
    add_model(parser, "market", "market")
    options = parse_with_people(parser)
    from posebox.apps.choices import Choices
    from posebox.apps.search import search
    from posebox.reid.embedder import Embedder

    embedder = Embedder(**model_options(options))
    finish(
        *search(
            options.queries,
            options.gallery,
            options.out,
            embedder,
            options.top,
            options.joints,
            Choices.of(options),
            options.together,
        )
    )


if __name__ == "__main__":
    main()
