"""The fingerprint of the code behind a step: the definitions that its function can reach, read as syntax.

Comments, docstrings, layout, type annotations and the wording of messages play no part.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from posebox.formats.files import digest

PACKAGE = Path(__file__).parents[1]
Name = tuple[str, str]  # a module, and a name at its top level
WHOLE = "*"  # as such a name, it stands for all that the module defines or imports
# These say where, when and on what a result is computed, or that it cannot be, and never what it is.
PLUMBING = tuple(
    f"posebox.{name}"
    for name in (
        "chunks", "compiling", "errors", "extras", "limits", "parallel", "progress", "resources", "settings",
        "formats.files", "engines.analysis.check", "engines.caffe_install", "engines.devices",
        "engines.interface", "engines.launch", "engines.machine", "pipeline.step",
    )
)  # fmt: skip
_NOT_COUNTED = ("posebox", "typing", "collections.abc")
_PLAIN_BASES = ("ABC", "NamedTuple", "Protocol", "Settings", "Struct")
_MESSAGES = ("fail", "require", "info", "warning")  # calls of these methods only say something


class _Essentials(ast.NodeTransformer):
    """Removes what cannot change a result."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        called = getattr(getattr(node.value, "func", None), "attr", "")
        return None if isinstance(node.value, ast.Constant) or called in _MESSAGES else node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise()

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)


@dataclass(eq=False)
class _Definition:
    """A statement at the top of a module, or a method. A class is one without its methods."""

    module: str
    name: str
    node: ast.stmt
    methods: dict[str, list["_Definition"]] = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(_Essentials().visit(self.node) or ast.Pass()))

    @cached_property
    def text(self) -> str:
        """Its code, and where any names from other libraries come from."""
        imports = _read(self.module).imports
        sources = {imports[name] for module, name in self.names if module == self.module and name in imports}
        outside = sorted(each for each in sources if not each[0].startswith(_NOT_COUNTED))
        return ast.unparse(self.nodes[0]) + "".join(map(str, outside))

    @cached_property
    def is_called_back(self) -> bool:
        """Whether it is a class whose base, from another library, may call any of its methods."""
        bases = [ast.unparse(base) for base in getattr(self.node, "bases", ())]
        return any(base not in _PLAIN_BASES and not _resolve(self.module, base) for base in bases)

    @cached_property
    def names(self) -> set[Name]:
        """What it refers to. Of an imported module `a`, `a.b` is one name, and `a` alone is all of it."""
        after_dot = {node.value: node.attr for node in self.nodes if isinstance(node, ast.Attribute)}
        imports = _read(self.module).imports
        names = set()
        for node in self.nodes:
            if isinstance(node, ast.Name):
                names.add((self.module, node.id))
                if node.id in imports:
                    names.add((".".join(imports[node.id]), after_dot.get(node, WHOLE)))
        return names

    @cached_property
    def attributes(self) -> set[str]:
        return {node.attr for node in self.nodes if isinstance(node, ast.Attribute)}


@dataclass
class _Module:
    file: str = ""
    imports: dict[str, Name] = field(default_factory=dict)
    # By the name that they define. Those that define none, such as loops, are under the empty name.
    definitions: dict[str, list[_Definition]] = field(default_factory=lambda: defaultdict(list))


def _defined(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = getattr(node, "targets", [node.target] if isinstance(node, ast.AnnAssign) else [])
    return [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)] or [""]


@cache
def _read(name: str) -> _Module:
    """One of this package's modules. Any other name gives an empty one."""
    stem = PACKAGE.joinpath(*name.split(".")[1:])
    files = [file for file in (stem / "__init__.py", stem.with_suffix(".py")) if file.is_file()]
    if not name.startswith("posebox.") or name in PLUMBING or not files:
        return _Module()
    tree = ast.parse(files[0].read_bytes())
    module = _Module(files[0].relative_to(PACKAGE).as_posix())
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            module.imports |= {
                each.asname or each.name: (node.module or "", each.name) for each in node.names
            }
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            continue
        definition = _Definition(name, _defined(node)[0], node)
        if isinstance(node, ast.ClassDef):
            for method in [each for each in node.body if isinstance(each, ast.FunctionDef)]:
                qualified = f"{node.name}.{method.name}"
                definition.methods[method.name].append(_Definition(name, qualified, method))
                node.body.remove(method)
        for defined in _defined(node):
            module.definitions[defined].append(definition)
    return module


def _resolve(module_name: str, name: str) -> list[_Definition]:
    """The definitions that a name stands for, through any imports."""
    module = _read(module_name)
    if name == WHOLE:
        names = [*module.definitions, *module.imports]
        return [definition for each in names for definition in _resolve(module_name, each)]
    if name in module.definitions:
        return module.definitions[name] + module.definitions.get("", [])
    return _resolve(*module.imports[name]) if name in module.imports else []


@cache
def _reach(roots: frozenset[Name]) -> set[_Definition]:
    reached: set[_Definition] = set()
    attributes: set[str] = set()
    found = {definition for root in roots for definition in _resolve(*root)}
    while found:
        reached |= found
        attributes.update(*(definition.attributes for definition in found))
        found = {each for definition in found for name in definition.names for each in _resolve(*name)}
        for owner in reached:
            for name, methods in owner.methods.items():
                if name in attributes or name.startswith("__") or owner.is_called_back:
                    found.update(methods)
        found -= reached
    return reached


def reached_names(roots: Iterable[Name]) -> set[Name]:
    """The functions, classes and methods that the roots can reach, by their qualified names."""
    return {(definition.module, definition.name) for definition in _reach(frozenset(roots))}


def forget_source() -> None:
    """Read the source files again when they are next needed."""
    _read.cache_clear()
    _reach.cache_clear()


def code_fingerprints(roots: Iterable[Name]) -> dict[str, str]:
    """For each source file, a digest of its definitions that the roots can reach.

    A method counts if its class is reached and any reached code uses an attribute of its name. That may
    count a method which is never called, but it leaves out none that is.
    """
    texts = defaultdict(list)
    for definition in _reach(frozenset(roots)):
        if definition.text != "pass":
            texts[_read(definition.module).file].append(definition.text)
    return {file: digest(sorted(texts[file])) for file in sorted(texts)}
