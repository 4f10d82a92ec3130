"""The `posebox` command: each script beside this one is a subcommand."""

import ast
import sys
from importlib import import_module
from pathlib import Path

from posebox.command import reporting
from posebox.errors import suggest
from posebox.extras import explaining

GROUPS = {
    "Your own images": ("estimate", "embed", "search", "export"),
    "Experiments": ("new-experiment", "train-model", "evaluate-model", "compare", "check-net", "doctor"),
    "Scoring other tools' output": ("score-pose", "score-reid"),
}


def main() -> None:
    scripts = (path for path in sorted(Path(__file__).parent.glob("[!_]*.py")) if path.stem != "cli")
    commands = {path.stem.replace("_", "-"): path for path in scripts}
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name in ("-h", "--help"):
        print("usage: posebox COMMAND [--help] ...")
        rest = [each for each in commands if not any(each in group for group in GROUPS.values())]
        for heading, group in {**GROUPS, "Single steps, and upkeep": rest}.items():
            print(f"\n{heading}")
            for command in group:  # read, not imported, so that help is instant
                print(f"  {command:22}{ast.get_docstring(ast.parse(commands[command].read_bytes()))}")
    elif name in commands:
        sys.argv[:2] = [f"posebox {name}"]
        with reporting(), explaining(f"posebox {name}"):
            import_module(f"posebox.tools.{commands[name].stem}").main()
    else:
        sys.exit(f"error: there is no command '{name}'.{suggest(name, commands)} See posebox --help.")


if __name__ == "__main__":
    main()
