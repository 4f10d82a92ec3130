"""Score a pose model with parts of its graph left out, as in the paper's Table 4."""

from posebox.command import reporting
from posebox.pipeline.options import report, run_stage


@reporting()
def main() -> None:
    report(*run_stage("ablations", __doc__))


if __name__ == "__main__":
    main()
