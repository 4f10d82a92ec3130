"""Start an experiment from another, with its own net and solver to edit."""

from argparse import ArgumentParser
from dataclasses import replace

from posebox.command import reporting, user_path
from posebox.pipeline.request import Request


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "parent", help="a set and an experiment, such as market/light; or own, for your own pose set"
    )
    parser.add_argument("name")
    parser.add_argument("--experiments", type=user_path, default="experiments", help="where to write it")
    options = parser.parse_args()
    from posebox.pipeline.choice import default_experiment
    from posebox.pipeline.derive import derive
    from posebox.pipeline.run import Run

    name, _, parent = options.parent.partition("/")
    request = Request(name, experiments=options.experiments)
    run = Run(replace(request, exp=parent or default_experiment(request)))
    settings, solver, net = derive(run, options.name)
    print(f"Edit any of\n  {net}\n  {solver}\n  {settings}")
    print(f"and run: make {name}-eval EXP={options.name}")
    print(f"     or: posebox evaluate-model {name} --exp {options.name}")


if __name__ == "__main__":
    main()
