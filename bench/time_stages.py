"""Time each finished feature beside a peer or against a limit, on a small input and a large one."""

import sys
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from datetime import date
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import samples

from posebox.command import reporting, user_path
from posebox.engines.machine import hardware
from posebox.formats.files import write_record
from posebox.progress import log
from posebox.report.speed_tables import stage_table

CASES = {
    **dict.fromkeys(("decoder", "patch_net", "shipped_pose", "estimate_command"), "pose_cases"),
    **dict.fromkeys(("crop_to_pie", "embed_command", "ranking", "large_gallery"), "reid_cases"),
    **dict.fromkeys(("databases", "waiting", "through_make"), "data_cases"),
}


def run(case: str) -> dict:
    """In a process of its own, so that no case inherits another's memory or warmth."""
    with TemporaryDirectory() as scratch:
        rows = [*map(asdict, getattr(import_module(CASES[case]), case)(Path(scratch)))]
    images = "real" if samples.origin("photos") and samples.origin("crops") else "generated"
    return {"date": date.today().isoformat(), "hardware": hardware("caffe"), "images": images, "rows": rows}


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=user_path, required=True, help="the folder for the result files")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options, results = parser.parse_args(), []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for case in options.cases:
            log.info("%s", case)
            results.append(pool.submit(run, case).result())
            write_record(options.out / f"speed-{case}.json", results[-1])
    print(f"{stage_table(results)}\n\nResults: {options.out}/speed-*.json")
    sys.exit(
        0 if all(row["met"] for each in results for row in each["rows"]) else "error: a target was missed"
    )


if __name__ == "__main__":
    main()
