"""Find the joints in the test images."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("test_poses", __doc__)


if __name__ == "__main__":
    main()
