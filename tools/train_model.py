"""Train an experiment from its data to its model's folder, saying first what that will cost."""

from posebox.command import reporting
from posebox.pipeline.options import run_stage


@reporting()
def main() -> None:
    _, stage = run_stage("model", __doc__)
    print(f"Model: {stage.home / stage.name}")


if __name__ == "__main__":
    main()
