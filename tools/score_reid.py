"""Score query and gallery features by Market-1501's CMC and mAP."""

import json
from argparse import ArgumentParser
from pathlib import Path

from posebox.command import reporting, user_path
from posebox.errors import PoseboxError
from posebox.reid.feature_files import Features, label_pair, read_any_features, read_labels
from posebox.reid.features import require_matches
from posebox.reid.metrics import rank_queries, score_ranks
from posebox.report.tables import table


def require_one_model(query: Features, gallery: Features, model: Path) -> None:
    """Two releases stamp one model's features differently, and the model knows both of its stamps."""
    if not query.model or not gallery.model or query.model == gallery.model:
        return
    from posebox.reid.embedder import Embedder  # slow to import, and seldom needed
    from posebox.reid.migration import EARLIER_STAMPS

    if {query.model, gallery.model} <= set(EARLIER_STAMPS):
        return
    embedder = Embedder(model)
    if not (embedder.accepts(query.model) and embedder.accepts(gallery.model)):
        raise PoseboxError(
            f"{query.path} and {gallery.path} come from different models ({query.model}, {gallery.model}). "
            "If two releases of posebox wrote them with one model, name it with --model"
        )


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("query", type=user_path, help="HDF5 with names and features, or a .mat, .npz or .npy")
    text = "the same; not needed if the first file has both, as query_f and gallery_f"
    parser.add_argument("gallery", type=user_path, nargs="?", help=text)
    text = "a CSV of name, person and camera, for names unlike 0002_c1s1_..."
    parser.add_argument("--labels", type=user_path, help=text)
    text = "for features without names: two text files with a name on each line, or two folders of images"
    parser.add_argument("--names", type=user_path, nargs=2, metavar=("QUERY", "GALLERY"), help=text)
    text = "the model that made both files, if two releases of posebox wrote them (default: market)"
    parser.add_argument("--model", type=user_path, default="market", help=text)
    parser.add_argument("--json", action="store_true", help="print percentages as JSON")
    options = parser.parse_args()
    query_names, gallery_names = options.names or (None, None)
    query = read_any_features(options.query, "query", query_names)
    gallery = read_any_features(options.gallery or options.query, "gallery", gallery_names)
    if not options.gallery and not query.is_one_of_two:
        parser.error(f"{options.query} holds one set of features; name the gallery's file too")
    require_one_model(query, gallery, options.model)
    pair = label_pair(query, gallery, read_labels(options.labels) if options.labels else None)
    scores = score_ranks(require_matches(rank_queries(*pair), options.query))
    print(json.dumps(scores) if options.json else table("Single query", {options.query.name: scores}, 2))


if __name__ == "__main__":
    main()
