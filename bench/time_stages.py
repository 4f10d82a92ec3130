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
from measure import Row, Standing

from posebox.command import reporting, user_path
from posebox.engines.machine import hardware
from posebox.formats.files import write_record
from posebox.progress import log
from posebox.report.speed_tables import peer_table, stage_table

CASES = {
    **dict.fromkeys(("pose_peers", "reid_peers", "two_cores"), "peer_cases"),
    **dict.fromkeys(("decoder", "shipped_pose", "estimate_command", "estimate_memory"), "pose_cases"),
    **dict.fromkeys(("people_peers", "body_peers"), "people_cases"),
    **dict.fromkeys(("tracking", "same_person", "footage_search"), "footage_cases"),
    "patch_net": "patch_cases",
    **dict.fromkeys(("crop_to_pie", "embed_command", "ranking", "large_gallery"), "reid_cases"),
    **dict.fromkeys(("databases", "patch_reading", "patch_writing", "waiting", "through_make"), "data_cases"),
}


def run(case: str) -> dict:
    """In a process of its own, so that no case inherits another's memory or warmth."""
    with reporting(), TemporaryDirectory() as scratch:
        lines = list(getattr(import_module(CASES[case]), case)(Path(scratch)))
    images = "real" if samples.origin("photos") and samples.origin("crops") else "generated"
    return {
        "date": date.today().isoformat(),
        "hardware": hardware("caffe"),
        "images": images,
        "rows": [asdict(line) for line in lines if isinstance(line, Row)],
        "standings": [asdict(line) for line in lines if isinstance(line, Standing)],
    }


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=user_path, required=True, help="the folder for the result files")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    results = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for case in options.cases:
            log.info("%s", case)
            results.append(pool.submit(run, case).result())
            write_record(options.out / f"speed-{case}.json", results[-1])
    if any(result["standings"] for result in results):
        print(peer_table(results), end="\n\n")
    print(f"{stage_table(results)}\n\nResults: {options.out}/speed-*.json")
    if not all(row["met"] for result in results for row in result["rows"]):
        sys.exit("error: a target was missed")


if __name__ == "__main__":
    main()
