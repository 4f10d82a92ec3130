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
    from posebox.engines.launch import rank
    from posebox.formats.images import gather_images
    from posebox.reid.embedder import Embedder
    from posebox.reid.gallery import Gallery, require_model
    from posebox.reid.nearest import nearest
    from posebox.report.rank_lists import Crops, write_rank_page, write_ranks

    queries, gallery = options.out / ".features/queries.h5", options.gallery
    wanted = {queries: gather_images(options.queries)}
    if gallery.is_dir():  # its features are kept, so that the next search embeds only what is new
        gallery = options.out / ".features/gallery.h5"
        wanted[gallery] = gather_images([options.gallery])
    model = Embedder(**model_options(options))
    if gallery not in wanted:
        require_model(gallery, model)
    errors = [
        error
        for path, images in wanted.items()
        for error in Gallery(path, model, options.joints).mirror(images)
    ]
    if not rank():
        found = Crops(queries), Crops(gallery), *nearest(queries, gallery, options.top)
        write_ranks(options.out / "ranks.csv", *found)
        write_rank_page(options.out / "index.html", *found, model.maker)
        finish(f"Wrote {options.out / 'ranks.csv'} and {options.out / 'index.html'}", errors)


if __name__ == "__main__":
    main()
