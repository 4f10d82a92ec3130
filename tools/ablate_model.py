"""Score ablations: a pose model's graphs as in Table 4, or the fusion nets that an experiment lists."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("ablations", __doc__)


if __name__ == "__main__":
    main()
