"""Gather a trained net and all that it needs into a model's folder."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("model", __doc__)


if __name__ == "__main__":
    main()
