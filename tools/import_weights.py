"""Re-identification: copy ImageNet weights into both streams."""

from posebox.command import reporting
from posebox.pipeline.options import run_stage


@reporting()
def main() -> None:
    run_stage("weights", __doc__)


if __name__ == "__main__":
    main()
