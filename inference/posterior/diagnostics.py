"""Whether the chains can be trusted, by ArviZ, and the integral beside them."""

from collections.abc import Iterable
from typing import Any

import xarray as xr

from quadpk.inference.arviz_import import arviz

WORST_R_HAT = 1.01
FEWEST_EFFECTIVE_DRAWS = 400


def diagnose(
    posterior: xr.Dataset, statistics: xr.Dataset, sampled: Iterable[str], integral: dict[str, Any]
) -> dict[str, Any]:
    draws = posterior[list(sampled)]
    columns = {
        "r_hat": arviz.rhat(draws),
        "ess_bulk": arviz.ess(draws, method="bulk"),
        "ess_tail": arviz.ess(draws, method="tail", prob=(0.05, 0.95)),
    }
    table = {str(name): {column: float(values[name]) for column, values in columns.items()} for name in draws}
    divergences = int(statistics["diverging"].sum())
    problems = [f"{divergences} transitions diverged"] if divergences else []
    for name, row in table.items():
        if not row["r_hat"] < WORST_R_HAT:
            problems.append(f"{name} has R-hat {row['r_hat']:.3f}, not under {WORST_R_HAT}")
        if not (fewest := min(row["ess_bulk"], row["ess_tail"])) > FEWEST_EFFECTIVE_DRAWS:
            problems.append(f"{name} has {fewest:.0f} effective draws, not over {FEWEST_EFFECTIVE_DRAWS}")
    problems += integral["problems"]
    found = {"divergences": divergences, "parameters": table, "integral": integral}
    return {"converged": not problems, "problems": problems, **found}
