"""A result in other programs' formats."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from quadpk.files.storage import atomic, write_text
from quadpk.inference.sampled_model import SHOWN_K_PER_MPC
from quadpk.models.distributions import Prior
from quadpk.plotting import axis_label
from quadpk.result import EXPORT_FOLDER, Result

_BAND_COLUMNS = ("k", "p2.5", "p16", "p50", "p84", "p97.5", "chain_mean")


def export_result(folder: str | Path) -> list[Path]:
    """Write the chains as CSV and for GetDist, and the P(k) band with its covariance, under `folder/export`."""
    result = Result.open(folder)
    posterior, out, curves = (
        result.draws()["posterior"].to_dataset(),
        result.folder / EXPORT_FOLDER,
        result.summary["curves"],
    )
    table, names = posterior.to_dataframe(), [str(name) for name in posterior]
    write_text(out / "posterior.csv", table.to_csv(lineterminator="\n"))

    for number, (_, chain) in enumerate(table.groupby("chain"), 1):
        # GetDist's first two columns are a weight and −ln(posterior), which is not stored.
        with atomic(out / f"getdist_{number}.txt") as hidden:
            np.savetxt(
                hidden, np.column_stack([np.ones(len(chain)), np.zeros(len(chain)), chain[names]]), "%.8g"
            )
    sampled = result.summary["diagnostics"]["parameters"]
    write_text(
        out / "getdist.paramnames",
        "".join(f"{n}{'*' * (n not in sampled)}\t{_latex(n, result.labels)}\n" for n in names),
    )
    priors = {
        name: Prior.model_validate(prior).bounds
        for name, prior in result.summary["settings"]["priors"].items()
    }
    ranges = result.summary["box"] | priors
    write_text(
        out / "getdist.ranges", "".join(f"{name} {low} {high}\n" for name, (low, high) in ranges.items())
    )

    if "band_covariance" in curves:
        covariance = np.array(curves["band_covariance"])
        band = np.column_stack(
            [[[row[name] for name in _BAND_COLUMNS] for row in curves["band"]], np.diag(covariance) ** 0.5]
        )
        for name, values, header in (
            ("band", band, ["k_per_mpc", *_BAND_COLUMNS[1:], "chain_sd"]),
            ("band_covariance", covariance, [f"{k:.6g}" for k in band[:, 0]]),
        ):
            with atomic(out / f"{name}.csv") as hidden:
                np.savetxt(hidden, values, "%.10g", ",", header=",".join(header), comments="")
    write_text(out / "README.txt", f"{prior_note(result)}\n\n{result.verdict}\n")
    return sorted(out.glob("[!.]*"))


def prior_note(result: Result) -> str:
    if not result.headline["prior_divided"]:
        return "The chains and the reported percentiles are both of the posterior, with its priors."
    reported, chain = (
        "{p50:+.2f} ({p16:+.2f} to {p84:+.2f})".format_map(result.summary[key][str(SHOWN_K_PER_MPC)])
        for key in ("log10_power", "log10_power_chain")
    )
    return (
        "The chains keep the uniform prior on n_s, a_run and b_run, which is peaked in log10 P. The reported "
        f"percentiles divide that prior out. So at k = {SHOWN_K_PER_MPC}/Mpc the chains give {chain}, and the "
        f"result is {reported}. In band.csv the p columns are the reported ones; chain_mean, chain_sd and "
        "band_covariance.csv are the chains'."
    )


def _latex(name: str, labels: Mapping[str, str]) -> str:
    if name.startswith("log10_power_"):
        return rf"\log_{{10}} P_{{{name.rpartition('_')[2]}}}/P_{{\Lambda\mathrm{{CDM}}}}"
    label = axis_label(name, labels)
    return label.split("$")[1] if label.startswith("$") else r"\mathrm{{{}}}".format(name.replace("_", r"\_"))
