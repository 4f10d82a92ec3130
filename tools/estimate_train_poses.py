"""Re-identification: find the joints of the training crops."""

from posebox.command import reporting
from posebox.pipeline.options import run_stage


@reporting()
def main() -> None:
    run_stage("train_poses", __doc__)


if __name__ == "__main__":
    main()
