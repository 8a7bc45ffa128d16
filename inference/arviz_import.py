"""ArviZ, without the habits of its version 0.23, which is the last that Python 3.11 gets."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.pyplot  # noqa: F401  (first, so that it keeps its own cache)


@contextmanager
def _scratch_cache() -> Iterator[None]:
    before = os.environ.get("XDG_CACHE_HOME")
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        try:
            yield
        finally:
            del os.environ["XDG_CACHE_HOME"]
            os.environ.update({} if before is None else {"XDG_CACHE_HOME": before})


# It announces its successor on import, and fails if it cannot note the day in the user's cache.
with warnings.catch_warnings(action="ignore", category=FutureWarning), _scratch_cache():
    import arviz as arviz


@contextmanager
def without_numba() -> Iterator[None]:
    """It would compile a histogram, which is slower here and needs a writable cache."""
    if was_on := hasattr(arviz, "Numba") and arviz.Numba.numba_flag:
        arviz.Numba.disable_numba()
    try:
        yield
    finally:
        if was_on:
            arviz.Numba.enable_numba()
