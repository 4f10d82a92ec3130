"""The one error that users are meant to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class PoseboxError(Exception):
    """Bad input or a missing prerequisite. The message names the file and the cause."""


@contextmanager
def reading(path: object, what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's failure to read `path` as `what` into a PoseboxError."""
    caught: tuple[type[Exception], ...] = (OSError, ValueError, MemoryError, *errors)
    try:
        yield
    except caught as error:
        cause = getattr(error, "strerror", None) or error
        if isinstance(error, KeyError):
            cause = f"it has no {error}"
        raise PoseboxError(f"{path}: cannot be read as {what}: {cause}") from error


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known name nearest to a misspelt one, or nothing."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
