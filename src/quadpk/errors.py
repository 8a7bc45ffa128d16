"""The one exception that users are meant to see."""

import difflib
from collections.abc import Iterable


class QuadpkError(Exception):
    """A problem that the user can put right. The command line prints it without a traceback."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, or all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from {', '.join(by_lower_case.values())}."
