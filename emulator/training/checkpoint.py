"""The state of a training in progress, so that one that is cut resumes where it was."""

import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from quadpk.files.storage import atomic

FORMAT_VERSION = 1
INTERVAL_S = 20.0


class Checkpoint:
    def __init__(self, folder: Path, lens: str, inputs: str, stop: threading.Event) -> None:
        """`inputs` is a fingerprint of all that the training depends on."""
        self._path, self._stop, self._saved_at = folder / f".{lens}.checkpoint.npz", stop, time.monotonic()
        self._stamp = f"format {FORMAT_VERSION}, inputs {inputs}"

    def load(self) -> dict[str, np.ndarray]:
        with suppress(FileNotFoundError, BadZipFile, EOFError, ValueError):
            with np.load(self._path, allow_pickle=False) as stored:
                arrays = dict(stored)
            if arrays.pop("stamp", None) == self._stamp:
                return arrays
        return {}

    def is_due(self) -> bool:
        return self._stop.is_set() or time.monotonic() - self._saved_at > INTERVAL_S

    def save(self, arrays: dict[str, np.ndarray]) -> None:
        with atomic(self._path) as hidden:
            np.savez(hidden, allow_pickle=False, stamp=self._stamp, **arrays)
        self._saved_at = time.monotonic()
        self.end_if_stopped()

    def end_if_stopped(self) -> None:
        if self._stop.is_set():
            raise CancelledError

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
