"""Set the results of several evaluations side by side, with what changed from the first."""

from argparse import ArgumentParser

from posebox.command import reporting, user_path


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "results", type=user_path, nargs="+", help="experiments' output folders, or result files"
    )
    parser.add_argument(
        "--out", type=user_path, help="also write a page with their curves, such as both.html"
    )
    options = parser.parse_args()
    from posebox.formats.outputs import PAGE, require_ours
    from posebox.report.result_page import write_result_page
    from posebox.report.results import read_results
    from posebox.report.scores import compare_results

    results = read_results(options.results)
    print(compare_results(results))
    if options.out:
        require_ours(options.out, PAGE)
        write_result_page(options.out, f"{results[0].set}: {len(results)} results", results)


if __name__ == "__main__":
    main()
