"""Score a model on a test split, and print its row beside the paper's."""

from posebox.command import reporting, run_stage
from posebox.formats.files import read_record
from posebox.report.tables import result_tables
from posebox.stages.chain import RESULT


@reporting()
def main() -> None:
    stage = run_stage("eval", __doc__)
    path = stage.home / stage.name / RESULT
    print(f"\n{result_tables(read_record(path, 'a result'))}\n\nResult: {path}")


if __name__ == "__main__":
    main()
