"""A finished inference, as it lies in its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quadpk.files.formats import Format
from quadpk.models.choices import shipped_labels

from .errors import QuadpkError


def _from_version_1(summary: dict[str, Any]) -> dict[str, Any]:
    """There was one theory of halos, no user's model had labels, and the integral had no diagnostic."""
    summary["settings"] |= {"halo_theory": "gilman2022"}
    diagnostics = summary["diagnostics"] | {"integral": None}
    return summary | {
        "labels": shipped_labels(),
        "through_q_s": "sensitivity" in summary,
        "diagnostics": diagnostics,
    }


def _from_version_2(summary: dict[str, Any]) -> dict[str, Any]:
    """There was one galaxy, one law of subhalos, no outlier term and no error budget."""
    summary["physics"] |= {"galaxy": "gilman2022", "subhalos": "gilman2022"}
    return summary | {
        "outliers": False,
        "error_budget": {"terms_fixed": {}, "emulator_error": None, "problems": []},
    }


SUMMARY_FORMAT = Format(
    ("inputs", "headline", "log10_power", "parameters", "diagnostics", "lenses", "settings", "box", "curves"),
    "Delete it, and run `quadpk infer` again.",
    migrations=[_from_version_1, _from_version_2],
)
NO_OUTLIERS = (
    "No lens is taken to be an outlier: that needs the weighted galaxy, and emulators that hold ΛCDM."
)
POSTERIOR_FILE, REPORT_FILE, FIGURES_FOLDER, EXPORT_FOLDER, SUMMARY_FILE = RESULT_FILES = (
    "posterior.nc",
    "report.html",
    "figures",
    "export",
    "summary.json",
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
        return cls(Path(folder), SUMMARY_FORMAT.read(path))

    def draws(self) -> Any:
        """The groups of `posterior.nc`, as an xarray DataTree."""
        import xarray as xr

        try:
            with xr.open_datatree(self.folder / POSTERIOR_FILE, engine="h5netcdf") as tree:
                return tree.load()
        except (OSError, ValueError):
            raise QuadpkError(
                f"{self.folder / POSTERIOR_FILE}: is missing or damaged. Delete it, and run `quadpk infer`."
            ) from None

    @property
    def log10_power(self) -> dict[str, dict[str, float]]:
        """Percentiles of log10(P/P_ΛCDM), by k in 1/Mpc. The running index's uniform prior is divided out."""
        return self.summary["log10_power"]

    @property
    def headline(self) -> dict[str, Any]:
        """The `name` and percentiles of log10 P(25/Mpc), or of a halo model's main parameter."""
        return self.summary["headline"]

    @property
    def labels(self) -> dict[str, str]:
        return self.summary["labels"]

    @property
    def converged(self) -> bool:
        return self.summary["diagnostics"]["converged"]

    @property
    def problems(self) -> list[str]:
        """With the chains, then with each lens's emulator, and then with their joint error."""
        lenses = [
            f"{name}: {problem}"
            for name, lens in self.summary["lenses"].items()
            for problem in lens["problems"]
        ]
        return self.summary["diagnostics"]["problems"] + lenses + self.summary["error_budget"]["problems"]

    @property
    def verdict(self) -> str:
        if not self.converged:
            return "The result has NOT converged. Do not use it. Chains that fall short need more warm-up and draws."
        if self.problems:
            return "The chains converged, but some emulators fall short, so this result is provisional."
        return "The chains converged, and every emulator passed its validation."
