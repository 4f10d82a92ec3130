"""Pose: cluster each directed edge's relative positions into types."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("types", __doc__)


if __name__ == "__main__":
    main()
