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


def choose(wanted: Iterable[str], available: Iterable[str], lacks: str) -> list[str]:
    """The available names that are wanted, in any letter case, each once. Wanting none means all."""
    names, wanted = {name.lower(): name for name in available}, list(wanted)
    for name in wanted:
        if name.lower() not in names:
            raise QuadpkError(f"{lacks} for {name}. {suggestion(name, names.values())}")
    return [name for key, name in names.items() if not wanted or key in map(str.lower, wanted)]
