import numpy as np
import pytest
from conftest import LCDM, changed, default_physics
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from quadpk import QuadpkError, load_lens
from quadpk.models.q_s import PAPER_BOX
from quadpk.physics import Physics
from quadpk.simulate.line_search import priors_of


def priors(lens, **physics):
    return priors_of(load_lens(lens).under("gilman2022"), Physics(**physics), Physics().halos())


PSJ1606 = priors("PSJ1606")


def test_nuisances_follow_their_priors():
    columns, draws = priors("WFI2033").draw(range(5000))
    expected = {
        "gamma": stats.uniform(1.9, 0.3),
        "a4": stats.uniform(-0.01, 0.02),
        "shear": stats.uniform(0.13, 0.19),
        "source_fwhm_pc": stats.uniform(25, 35),
        "log10_host_mass": stats.norm(13.3, 0.3),
        "x_1": stats.norm(-0.751, 0.005),
        "y_4": stats.norm(-0.585, 0.005),
        "satellite_1_theta_e": stats.truncnorm(-1, np.inf, 0.03, 0.03),
        "satellite_2_x": stats.norm(-3.63, 0.05),
        "subhalo_slope": stats.uniform(-1.95, 0.1),
        "subhalo_slope_coupling": stats.uniform(0.7, 0.3),
    }
    for name, distribution in expected.items():
        assert stats.kstest(columns[name], distribution.cdf).pvalue > 1e-3, name
    assert_allclose(
        draws["source_sigma"][:, 0], columns["source_fwhm_pc"] / 2.35482 / 8683, rtol=2e-3
    )  # pc/arcsec
    assert_array_equal(draws["satellite_z"][0, :2], [0.66, 0.745])


def test_photometric_redshift_is_drawn_and_the_satellite_follows():
    columns, draws = PSJ1606.draw(range(20_000))
    assert np.median(columns["z_lens"]) == pytest.approx(0.32, abs=0.015)
    assert columns["z_lens"].std() > 0.1
    assert_array_equal(draws["satellite_z"][:, 0], columns["z_lens"])


def test_second_component_carries_peak_times_size_squared():
    columns, draws = priors("RXJ1131").draw(range(10))
    flux_ratio = columns["second_peak_brightness_ratio"] * columns["second_size_ratio"] ** 2
    assert_allclose(draws["source_share"][:, 1] / draws["source_share"][:, 0], flux_ratio)
    assert_allclose(draws["source_offset_y"][:, 1], columns["second_offset_pc"] / 7190, rtol=5e-3)


@pytest.mark.parametrize("physics", [Physics(), default_physics()])
@given(st.integers(0, 10**9), st.integers(1, 40))
def test_a_row_does_not_depend_on_its_batch(physics, start, count):
    drawn = priors_of(load_lens("MG0414").under(physics.galaxy), physics, physics.halos())
    assert (
        drawn.draw(range(start, start + count))[1][-1]
        == drawn.draw(range(start + count - 1, start + count))[1][0]
    )


def test_rows_lenses_seeds_and_quantities_share_no_draws():
    sets = [PSJ1606, priors("PSJ1606", seed=1), priors(changed("PSJ1606", name="Twin"))]
    drawn = [one.draw(range(3000)) for one in sets]
    words = np.concatenate([np.ascontiguousarray(draws["seed"]).view(np.int64).ravel() for _, draws in drawn])
    assert len(np.unique(words)) == len(words)
    table = [
        values
        for columns, _ in drawn
        for name, values in columns.items()
        if name not in {*PAPER_BOX, "log_proposal", "row"}
    ]
    assert abs(np.corrcoef(table) - np.eye(len(table))).max() < 0.09


@pytest.mark.parametrize(
    ("proposal", "fixed"),
    [("focused", {}), ("focused", {"beta": 1.0, "sigma_sub": 0.05}), ("lean", {}), ("deep", {})],
)
def test_stored_proposal_density_undoes_the_proposal(proposal, fixed):
    columns, _ = priors("WGD2038", proposal=proposal, fixed=fixed).draw(range(80_000))
    free = {name: bounds for name, bounds in PAPER_BOX.items() if name not in fixed}
    weights = np.exp(-columns["log_proposal"]) / np.prod([high - low for low, high in free.values()])
    assert weights.mean() == pytest.approx(1, abs=0.03)
    for name, (low, high) in free.items():
        assert_allclose(np.histogram(columns[name], 4, (low, high), weights=weights)[0] / 2e4, 1, atol=0.08)


def test_focused_proposal_favours_lcdm():
    proposal = PSJ1606.halo_parameters.proposal
    volume = np.prod(proposal.high - proposal.low)
    assert np.exp(proposal.log_density(np.array([list(LCDM.values())]))) * volume > 100


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"log10_c": 1}, "Did you mean log10_c8"),
        ({"beta": 16}, "-0.2 to 15"),
        ({"zeta": -0.2}, "zeta is not"),
    ],
)
def test_bad_fixed_values_are_refused(fixed, message):
    with pytest.raises(QuadpkError, match=message):
        priors("B1422", fixed=fixed)


def test_a_satellite_cannot_be_drawn_where_it_is_only_seen():
    (satellite,) = load_lens("HE0435").fields()["satellites"]
    with pytest.raises(ValueError, match="with_true_satellites"):
        priors(changed("HE0435", satellites=[satellite | {"position": "observed"}]))
