"""Start an experiment from another, with its own net and solver to edit."""

from argparse import ArgumentParser

from posebox.command import reporting, user_path
from posebox.pipeline.request import Request


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parent", help="a set and an experiment, such as market/light")
    parser.add_argument("name")
    parser.add_argument("--experiments", type=user_path, default="experiments", help="where to write it")
    options = parser.parse_args()
    from posebox.pipeline.catalogue import open_chain
    from posebox.pipeline.derive import derive

    name, _, parent = options.parent.partition("/")
    settings, solver, net = derive(
        open_chain(Request(name, parent, options.experiments), "net"), options.name
    )
    print(f"Edit any of\n  {net}\n  {solver}\n  {settings}")
    print(f"and run: make {name}-eval EXP={options.name}")
    print(f"     or: posebox evaluate-model {name} --exp {options.name}")


if __name__ == "__main__":
    main()
