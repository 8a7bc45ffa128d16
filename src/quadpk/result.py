"""A finished inference, as it lies in its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import QuadpkError
from .storage import read_json

FORMAT_VERSION = 1
SUMMARY_FILE, POSTERIOR_FILE, REPORT_FILE, FIGURES_FOLDER = (
    "summary.json",
    "posterior.nc",
    "report.html",
    "figures",
)


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: dict[str, Any]
    replaced: Path | None = None  # where the different result that was here has gone

    @classmethod
    def open(cls, folder: str | Path) -> "Result":
        path = Path(folder) / SUMMARY_FILE
        if not path.exists():
            raise QuadpkError(f"{folder}: holds no result. Run `quadpk infer {folder}` first.")
        return cls(Path(folder), read_json(path, FORMAT_VERSION))

    @property
    def log10_power(self) -> dict[str, dict[str, float]]:
        """Percentiles of log10(P/P_ΛCDM), by k in 1/Mpc, with the prior divided out."""
        return self.summary["log10_power"]

    @property
    def converged(self) -> bool:
        return self.summary["diagnostics"]["converged"]

    @property
    def problems(self) -> list[str]:
        """With the chains, then with each lens's emulator."""
        lenses = [
            f"{name}: {problem}"
            for name, lens in self.summary["lenses"].items()
            for problem in lens["problems"]
        ]
        return self.summary["diagnostics"]["problems"] + lenses

    @property
    def verdict(self) -> str:
        if not self.converged:
            return "The chains have NOT converged. Do not use this result: sample again with more warm-up and draws."
        if self.problems:
            return "The chains converged, but some emulators fall short, so this result is provisional."
        return "The chains converged, and every emulator passed its validation."


def set_aside(result: Result) -> Path:
    """Move a result to `earlier/`, so that another can take its place."""
    taken = {path.name for path in result.folder.glob("earlier/*")}
    folder = result.folder / "earlier" / next(str(n) for n in range(1, len(taken) + 2) if str(n) not in taken)
    folder.mkdir(parents=True)
    for name in (POSTERIOR_FILE, REPORT_FILE, FIGURES_FOLDER, SUMMARY_FILE):
        if (result.folder / name).exists():
            (result.folder / name).rename(folder / name)
    return folder
