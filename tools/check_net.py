"""Show a net's shapes, parameters and multiply-adds, and what is wrong with it or its solver."""

from argparse import ArgumentParser, ArgumentTypeError

from posebox.command import count, reporting, user_path
from posebox.engines.analysis.check import Checker
from posebox.engines.analysis.check_file import check_file
from posebox.engines.caffe_install import own_caffe
from posebox.engines.interface import ENGINES
from posebox.formats.netspec import describe_dropped
from posebox.formats.prototxt import Message
from posebox.report.engine_tables import net_table


def sample_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, dims = text.rpartition("=")
    if not name or not all(dim.isdecimal() and int(dim) for dim in dims.split(",")):
        raise ArgumentTypeError(f"'{text}' is not like data=3,32,32")
    return name, tuple(map(int, dims.split(",")))


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("net", type=user_path, help="the prototxt of a net, or of a solver")
    parser.add_argument("--stage", action="append", default=[], help="turn a stage on; may be repeated")
    parser.add_argument("--classes", type=count, help="how many labels the classifiers must fit")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        type=sample_shape,
        help="one sample's shape, in place of the net's or the data's own, as data=3,32,32",
    )
    parser.add_argument("--weights", type=user_path, help="a caffemodel that must fit the net")
    parser.add_argument(
        "--keep", action="append", default=[], help="a blob that is wanted although no loss reads it"
    )
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        default="caffe",
        help="refuse what this engine cannot run (default: caffe)",
    )
    return parser


@reporting()
def main() -> None:
    options = make_parser().parse_args()
    checker = Checker(
        Message(),
        options.stage,
        options.engine,
        fork=bool(own_caffe()),
        classes=options.classes,
        inputs=dict(options.input),
        keep=options.keep,
    )
    found = check_file(options.net, checker, options.weights)
    shown = next(iter(found.plans))
    print(net_table(found.plans[shown]))
    if shown in found.dropped:
        print(describe_dropped(found.dropped[shown]))
    for warning in found.warnings:
        print(f"warning: {warning}")
    print(f"Checked: {', '.join(found.plans)}. No errors.")


if __name__ == "__main__":
    main()
