"""Find the joints in the test images."""

from posebox.command import reporting
from posebox.pipeline.options import run_stage


@reporting()
def main() -> None:
    run_stage("test_poses", __doc__)


if __name__ == "__main__":
    main()
