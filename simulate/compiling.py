"""Compiling the kernel once for each version of its code."""

import hashlib
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from quadpk.files.storage import fingerprint
from quadpk.simulate.kernel import constants
from quadpk.simulate.kernel.entry import realize
from quadpk.simulate.kernel.interface import DRAW, RESULT

from .machine_code import compile_elsewhere, keep_between_runs
from .scene import new_scene

KERNEL_FOLDER = Path(constants.__file__).parent
_compiling = threading.Lock()


def kernel_key(folder: Path = KERNEL_FOLDER) -> str:
    """Of the names and bytes of the kernel's files, and the values that it takes from outside."""
    sources = {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*.py")
    }
    values = {name: np.asarray(getattr(constants, name)) for name in constants.__all__}
    return fingerprint([sources, {name: [x.dtype.str, x.tolist()] for name, x in values.items()}])


keep_between_runs(realize, kernel_key())  # on import, so that the key is that of the code which was read


def _no_rows() -> tuple[Any, ...]:
    tables = [np.zeros((0,) * dimensions, np.float32) for dimensions in (3, 3, 2)]
    return new_scene(0), np.zeros((0, 0)), np.zeros(0, DRAW), *tables, np.zeros(0, RESULT), False


def fill_cache() -> None:
    realize(*_no_rows())


@cache
def ensure_cached() -> None:
    """Call this before `realize`."""
    with _compiling:
        compile_elsewhere(realize, _no_rows(), fill_cache)
