"""Typed settings from TOML or JSON tables, with an error for every name or value that does not fit."""

import math
from dataclasses import MISSING, field, fields, is_dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from posebox.errors import PoseboxError, suggest

T = TypeVar("T")


def bounded(default: float, low: float, high: float = math.inf) -> Any:
    """A numeric setting with inclusive limits."""
    return field(default=default, metadata={"limits": (low, high)})


def _convert(value: Any, kind: Any, file: object, name: str) -> Any:
    if is_dataclass(kind):
        return load_settings(kind, value, file, f"{name}.")  # type: ignore[arg-type]
    if get_origin(kind) is tuple and isinstance(value, list | tuple):
        return tuple(_convert(item, get_args(kind)[0], file, name) for item in value)
    if kind is float and type(value) is int:
        return float(value)
    if type(value) is not kind:
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "quoted text"}
        raise PoseboxError(f"{file}: {name} must be {wanted.get(kind, 'a list')}, not {value!r}")
    return value


def load_settings(cls: type[T], table: Any, file: object, prefix: str = "") -> T:
    """Fill a dataclass, whose fields may be dataclasses, from a table."""
    if not isinstance(table, dict):
        raise PoseboxError(f"{file}: {prefix.rstrip('.')} must be a table, not {table!r}")
    known, kinds = {each.name: each for each in fields(cls)}, get_type_hints(cls)  # type: ignore[arg-type]
    values = {}
    for name, value in table.items():
        if name not in known:
            raise PoseboxError(f"{file}: there is no setting '{prefix}{name}'.{suggest(name, known)}")
        values[name] = _convert(value, kinds[name], file, prefix + name)
        if limits := known[name].metadata.get("limits"):
            low, high = limits
            numbers = value if isinstance(value, list | tuple) else [value]
            if not numbers or not all(low <= each <= high and each != math.inf for each in numbers):
                within = f"from {low} to {high}" if high < math.inf else f"at least {low}"
                raise PoseboxError(f"{file}: {prefix}{name} must be {within}, not {value}")
        if choices := known[name].metadata.get("choices"):
            for choice in {*(value if isinstance(value, list | tuple) else [value])} - {*choices}:
                raise PoseboxError(f"{file}: {prefix}{name} may be {', '.join(choices)}; not '{choice}'")
    for name, each in known.items():
        if name not in values and each.default is MISSING:
            raise PoseboxError(f"{file}: the setting '{prefix}{name}' is missing")
    return cls(**values)
