"""Merging far halos must leave the mass where it was, and the flux ratios as they were."""

from functools import cache

import numpy as np
import pytest
from conftest import LCDM, changed, default_physics

import quadpk
from quadpk.lenses.measurement import log_magnifications
from quadpk.simulate.kernel.halos.merging import MERGED_SHEAR
from quadpk.simulate.realization import realization
from quadpk.simulate.simulator import Simulator

LENS = changed("WGD2038", log10_host_mass={"mean": 13.3, "sd": 0})
ROWS, LIGHT_MSUN = 60, 2e7


@cache
def rows(far_halos):
    simulator = Simulator(LENS, default_physics(fixed=LCDM | {"subhalo_slope": -1.9}, far_halos=far_halos))
    return [realization(simulator, row) for row in range(ROWS)]


def light_halos(far_halos, first_z, last_z):
    """Each one's distance from the nearest image and from the cone's axis, its mass, and its multiplicity."""
    found = []
    for row in rows(far_halos):
        for plane in (x for x in row.planes if first_z <= x.z <= last_z):
            place = plane.halos[:, :2] @ (1, 1j)
            nearest = abs(place[:, None] - row.images[0] - 1j * row.images[1]).min(axis=1)
            parts = np.array(
                [nearest, abs(place - complex(*plane.axis)), plane.mass_msun, plane.multiplicity]
            )
            found.append(parts[:, plane.mass_msun < LIGHT_MSUN])
    return np.hstack(found)


@pytest.mark.parametrize("redshifts", [(0, LENS.z_lens), (LENS.z_lens + 0.01, 1)])
def test_the_mean_mass_is_unchanged_at_every_distance(redshifts):
    each, merged = (light_halos(kind, *redshifts) for kind in ("each", "merged"))
    assert merged.shape[1] < 0.3 * each.shape[1]
    for distance in (0, 1):
        edges = np.percentile(each[distance], [0, 1, 4, 15, 50, 100]) * [0, 1, 1, 1, 1, 1.001]
        masses, squares = (
            np.array(
                [np.histogram(x[distance], edges, weights=(x[2] * x[3]) ** power)[0] for x in (each, merged)]
            )
            for power in (1, 2)
        )
        assert (abs(masses[1] - masses[0]) < 3.5 * np.sqrt(squares.sum(axis=0))).all()
        assert merged[distance].max() < edges[-1] * 1.01


def test_every_halo_near_a_ray_is_drawn_and_none_that_is_merged_shears_it_much():
    nearest, *_, multiplicity = light_halos("merged", 0, LENS.z_lens)
    assert set(multiplicity[nearest < 0.1]) == {1}
    assert multiplicity.max() > 30
    for row in rows("merged"):
        (plane,) = (x for x in row.planes if x.z == LENS.z_lens)
        is_merged = (plane.multiplicity > 1) & np.isnan(plane.z_infall)
        offsets = plane.halos[is_merged, :2, None] - np.array(row.images)
        einstein_radii_squared = (
            3.3e-12 * (plane.mass_msun * plane.multiplicity)[is_merged, None]
        )  # at z = 0.23
        assert (einstein_radii_squared / (offsets**2).sum(axis=1)).max() < 4 * MERGED_SHEAR


@pytest.mark.parametrize("name", ["WGD2038", "B1422", "RXJ0911"])
def test_fewer_planes_hold_the_same_convergence(name):
    each, merged = (
        np.array([x.sheet_kappa for x in realization(Simulator(quadpk.load_lens(name), physics), 0).planes])
        for physics in (default_physics(fixed=LCDM, far_halos=kind) for kind in ("each", "merged"))
    )
    assert len(merged) < 0.7 * len(each)
    assert merged.sum() == pytest.approx(each.sum(), rel=0.002)


@pytest.mark.slow
def test_the_flux_ratios_keep_their_quantiles_at_high_power():
    """`benchmarks/merging.py` does this with less noise."""
    found, lens = [], quadpk.load_lens("jwst/J1251")
    for far_halos in ("each", "merged"):
        physics = default_physics(fixed=LCDM | {"log10_c8": 1.8, "beta": 2}, far_halos=far_halos)
        columns = Simulator(lens, physics).columns(range(8000))
        log_mu, weights = log_magnifications(columns, lens), np.exp(columns["log_weight"])
        ratios = np.nan_to_num(log_mu[:, 1:] - log_mu[:, :1])
        found.append(np.percentile(ratios, [16, 50, 84], axis=0, weights=weights, method="inverted_cdf"))
    assert (abs(found[1] - found[0]) < 0.05 * (found[0][2] - found[0][0])).all()


def test_emulators_of_either_kind_join():
    emulators = quadpk.shipped_emulators(["WGD2038"]) + quadpk.shipped_emulators(["jwst/J1251"])
    assert [emulator.physics.far_halos for emulator in emulators] == ["each", "merged"]
    assert np.isfinite(quadpk.JointLikelihood(emulators)(np.array(list(LCDM.values()))))
