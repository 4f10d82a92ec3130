"""Re-identification: write the LMDBs of images, PoseBoxes and confidences."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("triplets", __doc__)


if __name__ == "__main__":
    main()
