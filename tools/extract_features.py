"""Re-identification: write the descriptors of the queries and the gallery."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("features", __doc__)


if __name__ == "__main__":
    main()
