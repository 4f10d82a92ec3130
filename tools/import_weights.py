"""Give an experiment's net its starting weights, from ImageNet, a caffemodel or a trained model."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("weights", __doc__)


if __name__ == "__main__":
    main()
