"""The `posebox` command: each script beside this one is a subcommand."""

import ast
import sys
from importlib import import_module
from pathlib import Path

from posebox.errors import suggest


def main() -> None:
    scripts = sorted(Path(__file__).parent.glob("*_*.py"))
    commands = {path.stem.replace("_", "-"): path for path in scripts if not path.stem.startswith("_")}
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name in ("-h", "--help"):
        print("usage: posebox COMMAND [--help] ...\n")
        for command, path in commands.items():  # read, not imported, so that help is instant
            print(f"  {command:22}{ast.get_docstring(ast.parse(path.read_bytes()))}")
    elif name in commands:
        sys.argv[:2] = [f"posebox {name}"]
        import_module(f"posebox.tools.{commands[name].stem}").main()
    else:
        sys.exit(f"error: there is no command '{name}'.{suggest(name, commands)} See posebox --help.")
