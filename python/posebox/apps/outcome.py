"""What each app gives back."""

from typing import NamedTuple


class Outcome(NamedTuple):
    """What was done, in sentences for the user."""

    summary: str
    errors: list[str]  # one for each input that was bad; the results for the others stand
    notes: list[str]  # on what was passed over or left out
