"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class OtoloopError(ValueError):
    """Bad input or a failed run. The message names the cause and, where it can, the fix."""


def nearest(wrong: object, choices: Iterable[str]) -> str:
    """A hint to append to a message: the closest choice, or else all of them."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(str(wrong).lower(), by_lower, n=1, cutoff=0.5)
    if close:
        return f"Did you mean '{by_lower[close[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}."
