"""Pose: learn the graphical model's weights on the validation photos."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("ssvm", __doc__)


if __name__ == "__main__":
    main()
