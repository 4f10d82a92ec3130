"""Train an experiment from its data to its model's folder, saying first what that will cost."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("model", __doc__)


if __name__ == "__main__":
    main()
