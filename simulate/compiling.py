"""Keeping the compiled kernel between runs."""

import atexit
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from quadpk.lenses import lens
from quadpk.models import halo_model
from quadpk.theory import cosmology, halos

_compiling = threading.Lock()


def cached_entry_point(function: Any) -> Any:
    """Compile `function` into numba's cache, under a name that changes with any code it may call.

    numba itself notices changes to the function's own file alone.
    """
    constants = [Path(module.__file__ or "") for module in (halo_model, lens, cosmology, halos)]
    sources = sorted(Path(__file__).with_name("kernel").rglob("*.py"))
    content = b"".join(path.read_bytes() for path in [*sources, *constants])
    function.__qualname__ += "_" + hashlib.sha256(content).hexdigest()[:12]
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
    try:
        return compiler(function)
    except RuntimeError:  # neither the install nor the home folder can be written to
        # numba's cache holds code, so it must not lie under a shared, predictable name.
        os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = private = tempfile.mkdtemp(prefix="quadpk-")
        atexit.register(shutil.rmtree, private, ignore_errors=True)
        return compiler(function)


def compile_elsewhere(entry_point: Any, fill_cache: Callable[[], None]) -> None:
    """Compile in another process, so that this one runs the very code that later ones will load.

    A process that compiles calls the callees' own copies instead, which round differently.
    """
    index = f"*{entry_point.py_func.__qualname__}*py{sys.version_info.major}{sys.version_info.minor}*.nbi"
    program = f"from {fill_cache.__module__} import {fill_cache.__name__} as fill; fill()"
    with _compiling:
        if not any(Path(entry_point.stats.cache_path).glob(index)):
            subprocess.run([sys.executable, "-P", "-c", program], check=True)
