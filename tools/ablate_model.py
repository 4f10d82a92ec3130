"""Score a pose model with parts of its graph left out, as in the paper's Table 4."""

from posebox.command import print_result, reporting, run_stage


@reporting()
def main() -> None:
    print_result(run_stage("ablations", __doc__))


if __name__ == "__main__":
    main()
