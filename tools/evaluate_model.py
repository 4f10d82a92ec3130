"""Score a model on a test split, and print its row beside the paper's."""

from posebox.command import reporting
from posebox.pipeline.options import report, run_stage


@reporting()
def main() -> None:
    report(*run_stage("eval", __doc__))


if __name__ == "__main__":
    main()
