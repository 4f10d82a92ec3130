"""Install BVLC Caffe now, rather than on its first use, and print the Python that has it."""

from argparse import ArgumentParser

from posebox.command import reporting
from posebox.engines.caffe_install import caffe_command


@reporting()
def main() -> None:
    ArgumentParser(description=__doc__).parse_args()
    print(caffe_command()[0])


if __name__ == "__main__":
    main()
