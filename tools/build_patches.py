"""Pose: write the shuffled LMDBs of part and background patches."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("patches", __doc__)


if __name__ == "__main__":
    main()
