"""The command line of a step."""

import os
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posebox.command import count, user_path
from posebox.errors import PoseboxError
from posebox.pipeline.request import EXTRAS, Request

if TYPE_CHECKING:
    from posebox.pipeline.chain import Chain
    from posebox.pipeline.stage import Stage

DATA_SETS = ("LSP", "LSPET", "INRIA", "FLIC", "BUFFY", "MARKET", "MARKET_JOINTS", "CUHK03", "VIPER", "CROPS")


def _paths(text: str) -> tuple[Path, ...]:
    return tuple(map(user_path, text.split(os.pathsep)))


def _extras(text: str) -> tuple[str, ...]:
    names = {"all": EXTRAS, "none": ()}.get(text, tuple(text.replace(",", " ").split()))
    if not set(names) <= set(EXTRAS):
        raise ArgumentTypeError(f"'{text}' is not among {', '.join(EXTRAS)}, all and none")
    return names


VARIABLES: dict[str, tuple[Callable[[str], Any], Any, str]] = {
    "EXP": (str, "", "the experiment's name (paper), or its .toml file"),
    "ENGINE": (str, None, "the engine (the experiment's)"),
    "ITERS": (count, None, "a shorter schedule"),
    "LIMIT": (count, None, "use this many images of each split"),
    "MODEL": (user_path, None, "evaluate this model; train nothing"),
    "SPLITS": (count, 1, "how many of CUHK03's 20 splits to train and score (1)"),
    "EXTRAS": (_extras, None, f"further rows to score: any of {','.join(EXTRAS)}; or all, or none"),
    "FUSE": (_paths, (), "features files to fuse on VIPeR, with colons between"),
    "DATA": (user_path, "data", "where data sets are looked for (data)"),
    "OUTPUT": (user_path, "output", "where outputs go (output)"),
    "EXPERIMENTS": (user_path, "experiments", "where your experiment files are (experiments)"),
    **dict.fromkeys(DATA_SETS, (user_path, None, "that set's folder or archive")),
}


def add_variables(parser: ArgumentParser, *names: str) -> None:
    """Options that default to the Make variables of their names, which Make exports."""
    parser.epilog = "Each option defaults to the environment variable of its name."
    for name in names:
        kind, default, text = VARIABLES[name]
        option = f"--{name.lower().replace('_', '-')}"
        parser.add_argument(option, type=kind, default=os.environ.get(name) or default, help=text)


def request_parser(description: str | None) -> ArgumentParser:
    """The options of a stage."""
    parser = ArgumentParser(description=description)
    parser.add_argument("set", help="lsp, flic, buffy, own, pedestrian, market, cuhk03, viper or own-reid")
    add_variables(parser, *VARIABLES)
    return parser


def make_request(options: dict) -> Request:
    """The request that parsed options make."""
    paths = {name: options.pop(name.lower()) for name in DATA_SETS}
    if (file := user_path(options["exp"])).suffix == ".toml":
        if not file.is_file():
            raise PoseboxError(f"{file}: no such experiment file")
        options |= {"exp": file.stem, "beside": file.parent}
    return Request(**options, paths={name: path for name, path in paths.items() if path})


def run_stage(name: str, description: str | None) -> tuple["Chain", "Stage"]:
    """Run one stage as the command line asks, and first whatever it reads that is missing."""
    options = vars(request_parser(description).parse_args())
    from posebox.pipeline.catalogue import open_chain, plan

    request = make_request(options)
    chain = open_chain(request, name)
    if "MAKELEVEL" not in os.environ:  # Make has already planned, and said what it will cost
        plan(request, chain, name)
    stages = chain.goals(name)
    for stage in stages:
        stage.run()
    return chain, stages[0]


def report(chain: "Chain", stage: "Stage") -> None:
    """Show what a scoring stage found, beside its parent's figures and the paper's, and write its page."""
    from posebox.report.result_page import PAGE, write_result_page
    from posebox.report.results import RESULT, read_results
    from posebox.report.tables import result_tables

    folder = stage.home / stage.name
    results = read_results([folder])
    results += chain.parent_results(results[0]) if stage.name == "eval" else []
    write_result_page(folder / PAGE, chain.source.title, results, folder)
    print(f"\n{result_tables(results)}\n\nResult: {folder / RESULT}\nReport: {folder / PAGE}")
