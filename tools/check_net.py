"""Show a net's shapes, parameters and multiply-adds, and what is wrong with it, without data."""

from argparse import ArgumentParser, ArgumentTypeError

from posebox.command import reporting, user_path
from posebox.engines.analysis.check import Checker
from posebox.engines.interface import ENGINES
from posebox.formats.netspec import check_stages
from posebox.formats.upgrade import read_net
from posebox.report.engine_tables import net_table


def sample_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, dims = text.partition("=")
    if not all(dim.isdecimal() and int(dim) for dim in dims.split(",")):
        raise ArgumentTypeError(f"'{text}' is not like data=3,32,32")
    return name, tuple(map(int, dims.split(",")))


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("net", type=user_path)
    parser.add_argument("--stage", action="append", default=[], help="turn a stage on; may be repeated")
    parser.add_argument("--classes", type=int, help="how many labels the classifiers must fit")
    parser.add_argument(
        "--input", action="append", default=[], type=sample_shape, help="a sample's shape, as data=3,32,32"
    )
    parser.add_argument("--engine", choices=ENGINES, default="caffe", help="torch: refuse what it cannot run")
    options = parser.parse_args()
    net = read_net(options.net)
    check_stages(net, options.stage)
    checker = Checker(net, options.stage, options.engine, classes=options.classes, inputs=dict(options.input))
    plans = checker.check_all()
    print(net_table(next(iter(plans.values()))))
    print(*(f"warning: {warning}\n" for warning in checker.warnings), sep="", end="")
    print(f"Checked: {', '.join(plans)}. No errors.")


if __name__ == "__main__":
    main()
