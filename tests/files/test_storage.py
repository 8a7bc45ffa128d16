import gc
import os
import signal
import subprocess
import sys
import time

import pytest

from quadpk.files.storage import atomic, write_text
from quadpk.interrupts import interruptible

KILLED_WRITER = """
import os, pathlib, sys
from quadpk.files.storage import atomic
with atomic(pathlib.Path(sys.argv[1])) as hidden:
    hidden.write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_a_killed_writers_file_is_removed_and_a_live_ones_is_not(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "killed"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["half"]
    recent, old, users = (tmp_path / name for name in (f".{'a' * 32}.far", f".{'b' * 32}.far", ".notes"))
    for path in (recent, old, users):  # the first two are from other machines
        path.touch()
    for path in (old, users):
        os.utime(path, (0, 0))
    with atomic(tmp_path / "slow") as hidden:
        hidden.write_text("slow")
        write_text(tmp_path / "quick", "quick")
    assert {path.name for path in tmp_path.iterdir()} == {"slow", "quick", recent.name, users.name}


def test_ctrl_c_in_a_garbage_collection_callback_still_arrives():
    def callback(*_):
        gc.callbacks.remove(callback)
        signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), interruptible():
            gc.callbacks.append(callback)
            gc.collect()
            time.sleep(30)
    finally:
        signal.signal(signal.SIGINT, handler)
