"""The command line of a step. Each option is also a Make variable, which reaches it by the environment."""

import os
import re
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from posebox.command import count, user_path
from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.extras import require_training
from posebox.pipeline.request import EXTRAS, Request


def _paths(text: str) -> tuple[Path, ...]:
    return tuple(map(user_path, text.split(os.pathsep)))


def _extras(text: str) -> tuple[str, ...]:
    names = {"all": EXTRAS, "none": ()}.get(text, tuple(text.replace(",", " ").split()))
    if not set(names) <= set(EXTRAS):
        raise ArgumentTypeError(f"'{text}' is not among {', '.join(EXTRAS)}, all and none")
    return names


def _one_of(*choices: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if text not in choices:
            raise ArgumentTypeError(f"'{text}' is not {' or '.join(choices)}")
        return text

    return check


def _overrides(text: str) -> list[str]:
    """A value may hold spaces, so the text is cut only where a new `key=` starts."""
    return re.split(r"\s+(?=[\w.]+=)", re.sub(r"\s+=\s*", "=", text.strip()))


VARIABLES: dict[str, tuple[Callable[[str], Any], Any, str]] = {
    "EXP": (str, "", "the experiment's name (paper), or its .toml file"),
    "ENGINE": (str, None, "caffe or torch, or onnx for scoring alone (the experiment's)"),
    "DEVICE": (str, None, "cpu, cuda or cuda:1 (the best that works)"),
    "PRECISION": (_one_of("float32", "int8"), "float32", "of scoring: float32 or int8 (float32)"),
    "ITERS": (count, None, "another number of steps, with the schedule scaled to match"),
    "LIMIT": (count, None, "use this many images of each split"),
    "SEEDS": (count, 1, "train with this many seeds, and give the mean and its spread (1)"),
    "MODEL": (user_path, None, "evaluate this model; train nothing"),
    "KEEP": (_one_of("yes", "no"), None, "whether to keep a net whose code has changed since: yes or no"),
    "MINUTES": (count, None, "pause after this long; the same command carries on"),
    "SPLITS": (count, 1, "how many of CUHK03's 20 splits to train and score (1)"),
    "EXTRAS": (_extras, None, f"further rows to score: any of {','.join(EXTRAS)}; or all, or none"),
    "FUSE": (_paths, (), "features files to fuse on VIPeR, with colons between"),
    "DATA": (user_path, "data", "where data sets are looked for (data)"),
    "OUTPUT": (user_path, "output", "where outputs go (output)"),
    "EXPERIMENTS": (user_path, "experiments", "where your experiment files are (experiments)"),
}


def data_variables() -> list[str]:
    """Those that point at a data set."""
    from posebox.datasets.registry import SOURCES

    return list(SOURCES)


def add_variables(parser: ArgumentParser, *names: str) -> None:
    """Options that default to the Make variables of their names."""
    parser.epilog = "Each option defaults to the environment variable of its name."
    for name in names:
        kind, default, text = VARIABLES.get(name, (user_path, None, "that set's folder or archive"))
        option = f"--{name.lower().replace('_', '-')}"
        parser.add_argument(option, type=kind, default=os.environ.get(name) or default, help=text)


def request_parser(description: str | None, benchmark: bool = True) -> ArgumentParser:
    """The options of a step."""
    from posebox.datasets.registry import BENCHMARKS

    parser = ArgumentParser(description=description)
    if benchmark:
        parser.add_argument("benchmark", metavar="set", help=f"one of {', '.join(BENCHMARKS)}")
    text = "settings in place of the experiment's, as in 'types.count=13 seed=2'"
    parser.add_argument("--set", type=_overrides, action="extend", metavar="KEY=VALUE", help=text)
    add_variables(parser, *VARIABLES, *data_variables())
    return parser


def make_request(options: dict[str, Any]) -> Request:
    """The request that parsed options make."""
    paths = {name: options.pop(name.lower()) for name in data_variables()}
    given = os.environ.get("SET", "").strip()
    overrides = options.pop("set") or (_overrides(given) if given else [])
    minutes = options.pop("minutes")
    file = user_path(options["exp"])
    if file.suffix == ".toml":
        if not file.is_file():
            raise PoseboxError(f"{file}: no such experiment file")
        options |= {"exp": file.stem, "beside": file.parent}
    return Request(
        **options,
        paths={name: path for name, path in paths.items() if path},
        overrides=tuple(overrides),
        deadline=time.monotonic() + 60 * minutes if minutes else None,
    )


def run_request(request: Request, target: str) -> None:
    """Bring a step up to date, after saying what that will take. Print its scores, if it has some."""
    require_training("Running an experiment", "lmdb", "liblinear", "matplotlib")
    from posebox.engines.training import Paused
    from posebox.pipeline.plan import OutOfTimeError, Plan
    from posebox.pipeline.showing import show

    plan = Plan.of(request, target)
    plan.announce()
    try:
        plan.execute()
    except (Paused, OutOfTimeError):
        raise PoseboxError("paused, since MINUTES have passed. The same command carries on.") from None
    if rank():
        return
    if target in ("eval", "ablations"):
        print(show(plan))
    elif target == "model":
        print(f"Model: {plan.goals[-1].home / target}")


def run_target(target: str, description: str | None) -> None:
    """`run_request` as the command line asks."""
    run_request(make_request(vars(request_parser(description).parse_args())), target)
