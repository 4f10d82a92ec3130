"""Train an experiment's net, resuming from its last snapshot."""

from posebox.command import reporting
from posebox.pipeline.options import run_target


@reporting()
def main() -> None:
    run_target("net", __doc__)


if __name__ == "__main__":
    main()
