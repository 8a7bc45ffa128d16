"""Benson's abundances and Ludlow's concentrations, against N-body runs, colossus and the warm dark matter fits."""

from typing import NamedTuple

import numpy as np
import pytest
from colossus.halo.concentration import concentration
from numpy.testing import assert_allclose

from quadpk import SimulateSettings, map_spectrum
from quadpk.models.halo_model import MASS_NODES_MSUN, REDSHIFT_NODES
from quadpk.theory.cosmology import PLANCK18
from quadpk.theory.families import Family
from quadpk.theory.ludlow import Ludlow
from quadpk.theory.populations import Populations
from quadpk.theory.settings import MapSettings
from quadpk.theory.terms import TERM_CENTRES
from quadpk.theory.variance import TopHat


class Grid(NamedTuple):
    redshifts: list
    log10_masses: list
    ratios: list  # to ΛCDM's, by redshift and then mass


def bump(height, k_peak, width):
    return lambda k: 1 + height * np.exp(-((np.log(k / k_peak) / width) ** 2))


# Field halos of the zoom-in runs of Nadler, Gluscevic & Benson 2025 (arXiv:2507.16889), rebinned: each
# spectrum, its abundances and its concentrations. Their cosmology is near ours, and cancels in the ratios.
N_BODY = [
    (
        bump(3.87, 19.7, 0.36),
        Grid(
            [0.504, 0.99, 2.031],
            [7.25, 7.75, 8.25, 8.75, 9.25, 9.75],
            [
                [0.725, 0.936, 1.191, 1.979, 2.001, 1.257],
                [0.731, 0.921, 1.295, 1.931, 2.41, 1.198],
                [0.73, 0.925, 1.495, 2.099, 2.142, 1.175],
            ],
        ),
        Grid(
            [0.504, 0.99, 2.031],
            [7.75, 8.25, 8.75, 9.25],
            [[1.162, 1.37, 1.616, 1.629], [1.106, 1.262, 1.553, 1.611], [1.124, 1.246, 1.502, 1.556]],
        ),
    ),
    (
        bump(3.9, 27.8, 0.36),
        Grid(
            [0.504, 0.99, 2.031],
            [7.25, 7.75, 8.25, 8.75, 9.25, 9.75],
            [
                [0.873, 1.362, 1.834, 1.899, 1.407, 1.101],
                [0.91, 1.406, 2.02, 1.786, 1.576, 1.076],
                [0.937, 1.409, 2.373, 1.869, 1.286, 0.952],
            ],
        ),
        Grid(
            [0.504, 0.99, 2.031],
            [7.75, 8.25, 8.75, 9.25],
            [[1.322, 1.628, 1.694, 1.425], [1.308, 1.612, 1.65, 1.418], [1.323, 1.537, 1.585, 1.325]],
        ),
    ),
    (
        bump(4.24, 44.3, 0.33),
        Grid(
            [0.504, 0.99, 2.031],
            [7.25, 7.75, 8.25, 8.75, 9.25, 9.75],
            [
                [1.468, 2.178, 1.632, 1.256, 0.986, 0.92],
                [1.515, 2.238, 1.736, 1.177, 1.057, 0.975],
                [1.612, 2.267, 1.897, 1.183, 0.924, 1.0],
            ],
        ),
        Grid(
            [0.504, 0.99, 2.031],
            [7.75, 8.25, 8.75, 9.25],
            [[1.683, 1.699, 1.41, 1.104], [1.654, 1.655, 1.289, 1.12], [1.606, 1.57, 1.218, 1.14]],
        ),
    ),
]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def n_body_errors_dex(theory):
    errors = [[], []]
    for spectrum, *grids in N_BODY:
        for which, (redshifts, log10_masses, ratios) in enumerate(grids):
            halos = Populations(
                10 ** np.array(log10_masses), np.c_[redshifts], MapSettings(halo_theory=theory)
            )
            change = halos(spectrum(halos.k_per_mpc))[which] - halos(np.ones_like(halos.k_per_mpc))[which]
            errors[which].append(change / np.log(10) - np.log10(ratios))
    return np.array([rms(x) for x in errors])


def test_bumps_give_the_halos_of_n_body_runs_where_the_top_hat_does_not():
    limits = np.array([0.065, 0.035])
    assert (n_body_errors_dex("benson-ludlow") < limits).all()
    assert (n_body_errors_dex("gilman2022") > limits).all()


def test_ludlows_concentrations_match_colossus(planck18):
    masses, redshifts = np.geomspace(1e6, 1e10, 5), np.array([0.0, 1.0, 4.0])
    top_hat = TopHat(masses)
    ours = np.exp(Ludlow(top_hat, redshifts[:, None]).log_concentration(np.ones_like(top_hat.k_per_mpc)))
    expected = [concentration(masses * PLANCK18.h, "200c", z, model="ludlow16") for z in redshifts]
    assert_allclose(ours, expected, rtol=0.003)


@pytest.mark.parametrize("mass_function", ["sheth-tormen", "bhattacharya"])
def test_both_theories_have_the_same_lcdm(mass_function):
    options = {"mass_function": mass_function}
    assert map_spectrum(halo_theory="gilman2022", **options) == pytest.approx(
        map_spectrum(**options), abs=1e-9
    )


@pytest.mark.parametrize("mass_kev", [3, 6])
def test_a_thermal_relics_spectrum_gives_the_halos_of_the_warm_model(mass_kev):
    """The transfer function is that of Viel et al. 2005."""
    h, nu = PLANCK18.h, 1.12
    length_mpc = (
        0.049
        * mass_kev**-1.11
        * ((PLANCK18.omega_m - PLANCK18.omega_b) / 0.25) ** 0.11
        * (h / 0.7) ** 1.22
        / h
    )
    k_half = (2 ** (nu / 5) - 1) ** (0.5 / nu) / length_mpc
    half_mode_msun = 4 / 3 * np.pi * PLANCK18.matter_density_msun_mpc3 * (np.pi / k_half) ** 3
    relic = Family("relic", {}, lambda _, k: -10 / nu * np.log1p((length_mpc * k) ** (2 * nu)))
    values = {"log10_half_mode_mass": np.log10(half_mode_msun), "sigma_sub": 0.05, "delta_los": 1.0}
    values |= {"sigma_sub_quantile": 0.5, "subhalo_slope": -1.9, **TERM_CENTRES}

    def tables(**settings):
        field, log_c, _ = SimulateSettings(**settings).halos.tables(
            {name: np.array([x]) for name, x in values.items()}
        )
        return np.vstack([field, log_c])[:, REDSHIFT_NODES < 3][
            ..., half_mode_msun / 10 < MASS_NODES_MSUN
        ] / np.log(10)

    errors = tables(halo_model=relic) - tables(halo_model="wdm")
    assert max(map(rms, errors)) < 0.15
    assert (
        rms((tables(halo_model=relic, theory={"halo_theory": "gilman2022"}) - tables(halo_model="wdm"))[0])
        > 0.15
    )


def test_a_sharp_cut_off_leaves_ever_fewer_light_halos():
    halos = Populations(MASS_NODES_MSUN, np.zeros((1, 1)), MapSettings(halo_theory="benson-ludlow"))
    (log_n,), (log_c,) = halos(1.0 * (halos.k_per_mpc < 30))
    change = (log_n - halos.standard_abundance[0]) / np.log(10)
    assert np.isfinite(log_c).all()
    assert (np.diff(change[:12]) > 0).all()
    assert change[0] < -2 < -0.01 < change[-1] < 0.01
