"""Making sure that Ctrl-C arrives."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_RESEND_AFTER_S = 0.05  # by then the callback that swallowed it has returned


@contextmanager
def interruptible() -> Iterator[None]:
    """Python drops an exception that is raised in a callback, and JAX has one at every garbage collection."""
    previous = sys.unraisablehook

    def hook(dropped: Any) -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            threading.Timer(_RESEND_AFTER_S, os.kill, (os.getpid(), signal.SIGINT)).start()
        else:
            previous(dropped)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = previous
