"""Pose: learn the graphical model's weights on the validation photos."""

from posebox.command import reporting
from posebox.pipeline.options import run_stage


@reporting()
def main() -> None:
    run_stage("ssvm", __doc__)


if __name__ == "__main__":
    main()
