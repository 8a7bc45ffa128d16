"""Refuse to build from a checkout without symlinks, which would give a wheel with no stages in it."""

from pathlib import Path

from setuptools import setup

for stage in ("simulate", "emulator", "inference"):
    if not Path("src/quadpk", stage, "__init__.py").is_file():
        raise SystemExit(
            f"src/quadpk/{stage} must be a symlink to ../../{stage}. "
            "Clone again with `git clone -c core.symlinks=true`."
        )

setup()
