"""Score a model on a test split, and print its row beside the paper's."""

from posebox.command import report, reporting, run_stage


@reporting()
def main() -> None:
    report(*run_stage("eval", __doc__))


if __name__ == "__main__":
    main()
