"""The one error that users are meant to see."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from json import JSONDecodeError


class PoseboxError(Exception):
    """Bad input or a missing prerequisite. The message names the file and the cause."""


# What Python and numpy say of a value of the wrong size or kind. It would mean nothing to a user.
_PYTHONS_WORDS = re.compile(
    r"cannot reshape|could not convert|cannot convert|invalid literal|values to unpack|with a sequence"
    r"|zip\(\)|be broadcast|not in (list|tuple)|integer string conversion|null byte"
)


def _cause(error: Exception) -> str:
    """Why a file could not be read, in a user's words."""
    if isinstance(error, KeyError):
        return f"it has no {error}"
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text; save it as that"
    if isinstance(error, JSONDecodeError):
        if not error.doc.strip():
            return "it is empty"
        return f"it is cut short or is not JSON, at line {error.lineno}, column {error.colno}"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, OverflowError | MemoryError):
        return "a number or a size in it is too large"
    if isinstance(error, TypeError | AttributeError | IndexError) or _PYTHONS_WORDS.search(str(error)):
        return "a value in it is of the wrong kind or size"
    return getattr(error, "strerror", None) or str(error)


@contextmanager
def reading(path: object, what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's failure to read `path` as `what` into a PoseboxError."""
    caught: tuple[type[Exception], ...] = (OSError, ValueError, MemoryError, *errors)
    try:
        yield
    except caught as error:
        raise PoseboxError(f"{path}: cannot be read as {what}: {_cause(error)}") from error


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known name nearest to a misspelt one, or nothing."""
    by_lower_case = {each.casefold(): each for each in known}
    nearest = get_close_matches(name.casefold(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def some_of(names: Iterable[object], most: int = 3) -> str:
    """The first few distinct names, for a message."""
    distinct = [*dict.fromkeys(map(str, names))]
    shown = ", ".join(distinct[:most])
    return shown if len(distinct) <= most else f"{shown} and {len(distinct) - most:,} more"
