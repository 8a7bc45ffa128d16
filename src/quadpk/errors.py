"""The one exception that users are meant to see."""

import difflib
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class QuadpkError(Exception):
    """A problem that the user can put right. The command line prints it without a traceback."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, or all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from {', '.join(by_lower_case.values())}."


def listed(names: Iterable[str]) -> list[str]:
    """One name stands for a list of one, not for its letters."""
    return [names] if isinstance(names, str) else list(names)


def choose(wanted: Iterable[str], available: Iterable[str], lacks: str) -> list[str]:
    """The available names that are wanted, in any letter case, each once. Wanting none means all."""
    names, wanted = {name.lower(): name for name in available}, listed(wanted)
    for name in wanted:
        if name.lower() not in names:
            raise QuadpkError(f"{lacks} for {name}. {suggestion(name, names.values())}")
    return [name for key, name in names.items() if not wanted or key in map(str.lower, wanted)]


@contextmanager
def users_code(what: str, file: str) -> Iterator[None]:
    """Name the line of `file` at which a user's own code fails. The traceback stays, as the error's cause."""
    try:
        yield
    except QuadpkError:
        raise
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        where = f"{file}: line {lines[-1]}" if lines else file
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise QuadpkError(f"{where}: {what} failed with {cause}") from error


def file_of(function: object) -> str:
    return getattr(getattr(function, "__code__", None), "co_filename", "your code")
