"""What the scripts in tools/ share: arguments, messages, and errors without tracebacks."""

import logging
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.stages.request import EXTRAS, Request

if TYPE_CHECKING:
    from posebox.stages.stage import Stage

DATA_SETS = ("LSP", "LSPET", "INRIA", "FLIC", "BUFFY", "MARKET", "MARKET_JOINTS", "CUHK03", "VIPER", "CROPS")


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's progress, and end with one message if the user's input or machine is at fault."""
    logger = logging.getLogger("posebox")
    logger.setLevel(logging.ERROR if rank() else logging.INFO)
    logger.handlers = [logging.StreamHandler()]
    try:
        yield
    except (PoseboxError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("\nInterrupted. The same command carries on.", file=sys.stderr)
        sys.exit(130)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def user_path(text: str) -> Path:
    """A path, whose ~ the shell may have left alone."""
    return Path(text).expanduser()


def _paths(text: str) -> tuple[Path, ...]:
    return tuple(map(user_path, text.split(os.pathsep)))


def _extras(text: str) -> tuple[str, ...]:
    names = {"all": EXTRAS, "none": ()}.get(text, tuple(text.replace(",", " ").split()))
    if not set(names) <= set(EXTRAS):
        raise ArgumentTypeError(f"'{text}' is not among {', '.join(EXTRAS)}, all and none")
    return names


def request_parser(description: str | None) -> ArgumentParser:
    """The options of a stage. Each defaults to the Make variable of its name, which Make exports."""
    parser = ArgumentParser(
        description=description, epilog="Each option defaults to the variable of its name."
    )
    parser.add_argument("set", help="lsp, flic, buffy, own, pedestrian, market, cuhk03, viper or own-reid")
    kind: Any
    for name, kind, default, text in (
        ("EXP", str, "", "the experiment (paper)"),
        ("ENGINE", str, None, "the engine (the experiment's)"),
        ("ITERS", _count, None, "a shorter schedule"),
        ("LIMIT", _count, None, "use this many images of each split"),
        ("MODEL", user_path, None, "evaluate this model; train nothing"),
        ("SPLITS", _count, "1", "how many of CUHK03's 20 splits to train and score (1)"),
        (
            "EXTRAS",
            _extras,
            None,
            f"further rows to score, with commas between: {', '.join(EXTRAS)}; or all, or none",
        ),
        ("FUSE", _paths, (), "features files to fuse on VIPeR, with colons between"),
        ("DATA", user_path, "data", "where data sets are looked for (data)"),
        ("OUTPUT", user_path, "output", "where outputs go (output)"),
        ("EXPERIMENTS", user_path, "experiments", "where experiment files are (experiments)"),
        *((name, user_path, None, "that set's folder or archive") for name in DATA_SETS),
    ):
        parser.add_argument(
            f"--{name.lower().replace('_', '-')}",
            type=kind,
            default=os.environ.get(name) or default,
            help=text,
        )
    return parser


def make_request(options: dict) -> Request:
    """The request that parsed options make."""
    paths = {name: options.pop(name.lower()) for name in DATA_SETS}
    return Request(**options, paths={name: path for name, path in paths.items() if path})


def run_stage(name: str, description: str | None) -> "Stage":
    """Run one stage as the command line asks, and first whatever it reads that is missing."""
    options = vars(request_parser(description).parse_args())
    from posebox.stages.catalogue import open_chain

    stages = open_chain(make_request(options), name).goals(name)
    for stage in stages:
        stage.run()
    return stages[0]


def print_result(stage: "Stage") -> None:
    """Show what a scoring stage found, beside the paper's figures."""
    from posebox.formats.files import read_record
    from posebox.report.tables import result_tables
    from posebox.stages.chain import RESULT

    path = stage.home / stage.name / RESULT
    print(f"\n{result_tables([read_record(path, 'a result')])}\n\nResult: {path}")
