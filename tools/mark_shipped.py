"""Record the nets and solvers in prototxt/ as the shipped ones, against which later edits are noticed."""

import json
from argparse import ArgumentParser

from posebox.command import reporting
from posebox.formats.files import write_text


@reporting()
def main() -> None:
    ArgumentParser(description=__doc__).parse_args()
    from posebox.pipeline.choice import SHIPPED_PROTOTXT, fingerprint_prototxt

    files = sorted(SHIPPED_PROTOTXT.parent.glob("*/*.prototxt"))
    marks = {f"{file.parent.name}/{file.name}": fingerprint_prototxt(file) for file in files}
    write_text(SHIPPED_PROTOTXT, json.dumps(marks, indent=1) + "\n")


if __name__ == "__main__":
    main()
