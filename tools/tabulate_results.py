"""Rewrite the tables of Markdown pages from the result files that they name."""

from argparse import ArgumentParser

from posebox.command import reporting, user_path
from posebox.formats.files import write_text
from posebox.report.pages import fill_tables


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=user_path, nargs="+")
    parser.add_argument("--results", type=user_path, default="experiments/results", help="their folder")
    options = parser.parse_args()
    for page in options.pages:
        write_text(page, fill_tables(page, options.results))


if __name__ == "__main__":
    main()
