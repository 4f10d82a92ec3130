"""Re-identification: find the joints of the training crops."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("train_poses", __doc__)


if __name__ == "__main__":
    main()
