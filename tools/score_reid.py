"""Score query and gallery features by Market-1501's CMC and mAP."""

import json
from argparse import ArgumentParser

from posebox.command import reporting, user_path
from posebox.reid.features import read_labels, read_pair, require_matches
from posebox.reid.metrics import rank_queries, score_ranks
from posebox.report.tables import table


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("query", type=user_path, help="HDF5 with the data sets names and features")
    parser.add_argument("gallery", type=user_path)
    parser.add_argument(
        "--labels", type=user_path, help="a CSV of name, person and camera, for names unlike 0002_c1s1_..."
    )
    parser.add_argument("--json", action="store_true", help="print percentages as JSON")
    options = parser.parse_args()
    labels = read_labels(options.labels) if options.labels else None
    scores = score_ranks(
        require_matches(rank_queries(*read_pair(options.query, options.gallery, labels)), options.query)
    )
    print(json.dumps(scores) if options.json else table("Single query", {options.query.name: scores}, 2))


if __name__ == "__main__":
    main()
