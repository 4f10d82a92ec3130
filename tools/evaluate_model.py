"""Score a model on a test split, and print its row beside the paper's."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("eval", __doc__)


if __name__ == "__main__":
    main()
