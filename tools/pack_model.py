"""Gather a trained net and all that it needs into a model's folder."""

from posebox.command import reporting
from posebox.pipeline.options import run_stage


@reporting()
def main() -> None:
    run_stage("model", __doc__)


if __name__ == "__main__":
    main()
