"""Show the engines, the GPU, the models and the data sets that posebox finds here."""

from argparse import ArgumentParser

from posebox.command import reporting
from posebox.pipeline.options import add_variables, data_variables


@reporting()
def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_variables(parser, "DATA", *data_variables())
    options = vars(parser.parse_args())
    from posebox.pipeline.survey import survey

    paths = {name: options[name.lower()] for name in data_variables() if options[name.lower()]}
    for heading, lines in survey(options["data"], paths).items():
        print(heading, *(f"  {name:28}{state}" for name, state in lines.items()), sep="\n")


if __name__ == "__main__":
    main()
