"""Typed records from TOML or JSON, checked by msgspec, with its findings put in a user's words."""

import re
import sys
from typing import Any

import msgspec
from msgspec import Meta, Struct, inspect

from posebox.errors import PoseboxError, suggest

_FINITE = sys.float_info.max
_WORDS: dict[type, str] = {
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.BoolType: "true or false",
    inspect.StrType: "quoted text",
    inspect.StructType: "a table",
    inspect.DataclassType: "a table",
    inspect.DictType: "a table",
}


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of settings, in which a misspelt name is an error."""


def between(low: float, high: float) -> Meta:
    """Inclusive limits on a setting."""
    return Meta(ge=low, le=high)


def at_least(low: float) -> Meta:
    """A lower limit on a setting that may have a fraction, and that must be finite."""
    return Meta(ge=low, le=_FINITE)


def _locate(kind: Any, value: Any, path: str) -> tuple[Any, Any]:
    """The type and the value at a path such as `.skeleton.limbs[2].steps`."""
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", path.partition("[...]")[0]):
        if isinstance(kind, inspect.UnionType):
            kind = kind.types[0]
        if name:
            kind = next(field.type for field in kind.fields if field.name == name)
            value = value[name]
        else:
            kind = kind.item_types[int(index)] if isinstance(kind, inspect.TupleType) else kind.item_type
            value = value[int(index)]
    return kind, value


def _wanted(kind: Any) -> str:
    """A type, as the end of the sentence "It must be ..."."""
    if isinstance(kind, inspect.UnionType):
        return _wanted(kind.types[0])
    if isinstance(kind, inspect.LiteralType):
        return f"one of {', '.join(map(str, kind.values))}"
    if isinstance(kind, inspect.TupleType):
        return f"a list of {len(kind.item_types)} values"
    words = _WORDS.get(type(kind), "a list")
    if getattr(kind, "min_length", None):
        return f"{words} that is not empty"
    low, high = getattr(kind, "ge", None), getattr(kind, "le", None)
    if low is None:
        return words
    return (
        f"{words} of at least {low:g}" if high in (None, _FINITE) else f"{words} from {low:g} to {high:.10g}"
    )


def _explain(error: msgspec.ValidationError, cls: type, table: Any, noun: str) -> str:
    problem, _, path = str(error).rpartition(" - at `$") if " - at `$" in str(error) else (str(error), "", "")
    place = path.strip(".`")
    kind, value = _locate(inspect.type_info(cls), table, path)
    if "[...]" in place or "`key`" in problem:
        return f"{place.partition('[...]')[0]} holds a value of the wrong kind"
    if named := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem, re.DOTALL):
        name = f"{place}.{named[2]}" if place else named[2]
        if named[1] == "missing required":
            return f"the {noun} '{name}' is missing"
        return f"there is no {noun} '{name}'.{suggest(named[2], [field.name for field in kind.fields])}"
    return f"{place or 'it'} must be {_wanted(kind)}, not {value!r:.60}"


def load_settings[T](cls: type[T], table: Any, file: object, noun: str = "setting") -> T:
    """Check a table that was read from `file`, and make a typed record of it."""
    try:
        return msgspec.convert(table, cls)
    except msgspec.ValidationError as error:
        raise PoseboxError(f"{file}: {_explain(error, cls, table, noun)}") from error
