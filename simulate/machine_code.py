"""Keeping a function's machine code between runs, in a cache that any number of jobs may share.

numba's own cache misses changes to callees, trusts damaged files, and has one index that jobs on
different processors race to rewrite. Here each build is one file, which holds its own checksum and is
named after all that decides its content. A damaged file counts as missing. Files are only ever
replaced whole, so no job needs a lock.
"""

import atexit
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps, loads

from quadpk.errors import QuadpkError
from quadpk.files.storage import atomic, fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class _CheckedFiles:
    """Stands in for numba's index and data files. Its `key` has the signature and the processor."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def _path(self, key: Any) -> Path:
        build = [repr(key), sys.implementation.cache_tag, numba.__version__, llvmlite.__version__]
        return self._folder / f"{self._name}-{fingerprint(build)}.nbc"

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return loads(content) if hashlib.sha256(content).digest() == checksum else None

    def save(self, key: Any, code: Any) -> None:
        content = dumps(code)
        with atomic(self._path(key)) as hidden:
            hidden.write_bytes(hashlib.sha256(content).digest() + content)


def keep_between_runs(entry_point: Any, source_key: str) -> None:
    """Give a numba function its cache. `source_key` must change with any code or constant that it uses."""
    try:
        cache = FunctionCache(entry_point.py_func)
    except RuntimeError:  # neither the install nor the home folder can be written to
        # The cache holds code, so it must not lie under a shared, predictable name.
        os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = private = tempfile.mkdtemp(prefix="quadpk-")
        atexit.register(shutil.rmtree, private, ignore_errors=True)
        cache = FunctionCache(entry_point.py_func)
    cache._cache_file = _CheckedFiles(Path(cache.cache_path), f"{entry_point.__name__}-{source_key}")
    entry_point._cache = cache


def compile_elsewhere(entry_point: Any, arguments: tuple[Any, ...], fill_cache: Callable[[], None]) -> None:
    """Run `fill_cache` in another process, unless the cache has sound code for arguments like these.

    Then this process runs the very code that later ones will load. One that compiles calls the
    callees' own copies instead, which round differently.
    """
    cache, signature = entry_point._cache, tuple(map(entry_point.typeof_pyval, arguments))
    if cache._cache_file.load(cache._index_key(signature, entry_point.targetctx.codegen())):
        return
    program = f"from {fill_cache.__module__} import {fill_cache.__name__} as fill; fill()"
    done = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    if done.returncode:
        raise QuadpkError(
            f"The simulator could not be compiled into {cache.cache_path} (exit status {done.returncode}). "
            f"If that disk is full, set NUMBA_CACHE_DIR to a folder on another.\n{done.stderr[-2000:]}"
        )
