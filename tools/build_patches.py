"""Pose: write the shuffled LMDBs of part and background patches."""

from posebox.command import reporting
from posebox.pipeline.options import run_stage


@reporting()
def main() -> None:
    run_stage("patches", __doc__)


if __name__ == "__main__":
    main()
