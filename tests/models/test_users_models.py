"""A family or a halo model in a user's own file."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from conftest import default_physics
from numpy.testing import assert_allclose
from scipy import stats

import quadpk
from quadpk import Family, Focus, HaloModel, HaloTables, InferSettings, QuadpkError, SimulateSettings
from quadpk.inference.analyses.forecasting import _truth
from quadpk.inference.sampled_model import SampledModel
from quadpk.models.q_s import Q_S_BOX
from quadpk.models.stamps import stamp
from quadpk.simulate.simulator import Simulator

LENS = quadpk.load_lens("jwst/J0248")
DENSER = HaloModel(
    "denser",
    {"boost": (-1, 1), "number": (0, 2)},
    lambda values: HaloTables.from_lcdm(
        log_concentration=values["boost"][:, None], log_number=np.log(values["number"])[:, None]
    ),
)


def tilt(name, xp=jnp, **fields):
    return Family(
        "tilt", {name: (-0.5, 0.5)}, lambda v, k: v[name] * xp.log1p(k / 3) + xp.sin(0 * v[name]), **fields
    )


def own(choice, **settings):
    simulate = SimulateSettings(halo_model=choice)
    return SampledModel.checked(
        InferSettings(**{"model": choice} | settings), simulate.physics, simulate.halos.parameters
    )


@pytest.mark.parametrize("name", [*Q_S_BOX, "slope_offset", "sigma_sub_quantile", "draw", "log10_power_25"])
def test_a_name_that_the_posterior_has_is_refused(tmp_path, name):
    with pytest.raises(QuadpkError, match=f"tilt: the name {name} is taken"):
        quadpk.sample_posterior(None, ["PG1115"], InferSettings(model=tilt(name)), out=tmp_path)


def test_every_name_that_a_bank_has_is_refused(tmp_path):
    columns = Simulator(LENS, default_physics(halo_model="running")).columns(range(1))
    for name in columns.keys() - {"n_s", "a_run", "b_run"}:
        with pytest.raises(QuadpkError, match=f"tilt: the name {name} is taken"):
            quadpk.simulate_banks(
                tmp_path, [LENS], SimulateSettings(halo_model=tilt(name, np), realizations=1)
            )
    with pytest.raises(QuadpkError, match="the name gamma is taken"):
        quadpk.simulate_banks(
            tmp_path, [LENS], SimulateSettings(halo_model=replace(DENSER, nuisances={"gamma": (0, 1)}))
        )
    assert not list(tmp_path.iterdir())


def test_a_family_in_numpy_is_named_before_sampling_and_serves_the_direct_route(tmp_path):
    with pytest.raises(QuadpkError, match=r"(?s)test_users_models.py: line \d+: the family tilt .*jax.numpy"):
        quadpk.sample_posterior(None, ["PG1115"], InferSettings(model=tilt("slope", np)), out=tmp_path)
    assert own(tilt("slope", np)).check_for_nuts() is None


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (replace(tilt("a"), parameters={"a": (1, 0)}), "a: its range must be two finite numbers"),
        (tilt("a b"), "may hold no space"),
        (tilt("a", expected={"b": abs}), "expected: there is no parameter b"),
        (tilt("a", labels={"a": r"$\nope$"}), "labels.a: matplotlib cannot typeset it"),
        (replace(tilt("a"), log_ratio=lambda v, k: np.zeros(3)), "the family tilt failed with ValueError"),
        (replace(DENSER, headline="bost"), "Did you mean boost"),
        (replace(DENSER, priors={"boost": {"mean": 0}}), "denser: priors.boost: give"),
        (replace(DENSER, proposals={"near": Focus({"boost": 0}, {"boost": 0})}), "widths must be positive"),
        (replace(DENSER, halos=lambda v: HaloTables(*np.zeros((3, 5)))), "the halo model denser failed"),
        (
            replace(DENSER, halos=lambda v: HaloTables.from_lcdm(log_number=np.log(v["boost"])[:, None])),
            "NaN",
        ),
    ],
)
def test_a_wrong_model_is_named(model, message):
    with pytest.raises(QuadpkError, match=message):
        own(model)


def test_a_file_that_fails_is_named_with_its_line(tmp_path):
    (tmp_path / "mine.py").write_text("import quadpk\nMODEL = quadpk.Famly()\n")
    with pytest.raises(QuadpkError, match=r"mine\.py: line 2: running it failed with AttributeError"):
        InferSettings(model=f"{tmp_path}/mine.py:MODEL")


def test_a_halo_model_brings_its_proposal_priors_and_headline():
    focus = Focus({"boost": 0.5}, {"boost": 0.1}, share=0.5)
    model = replace(
        DENSER, proposals={"near": focus}, priors={"number": {"mean": 1, "sd": 0.1}}, headline="number"
    )
    physics = SimulateSettings(halo_model=model).physics
    columns, _ = Simulator(LENS, physics, model).priors.draw(range(4000))
    density = (0.5 / 2 + 0.5 * stats.norm(0.5, 0.1).pdf(columns["boost"])) / 2
    assert_allclose(np.exp(columns["log_proposal"]), density, rtol=1e-3)
    assert np.mean(abs(columns["boost"] - 0.5) < 0.1) == pytest.approx(0.05 + 0.5 * 0.683, abs=0.025)
    assert (physics.proposal, own(model).headline, own(model).priors["number"].sd) == ("near", "number", 0.1)
    assert stamp(model) == stamp(replace(DENSER, proposals={"near": focus})) != stamp(DENSER)
    with pytest.raises(QuadpkError, match="Name it again with `--model"):
        SampledModel(InferSettings(), physics, model.parameters)


def test_a_halo_model_of_lcdm_has_the_direct_routes_tables():
    ours = DENSER.tables({"boost": np.zeros(1), "number": np.ones(1)})
    running = default_physics(halo_model="running").halos()
    values = running.lcdm | {"subhalo_slope": -1.9, "subhalo_slope_coupling": 1, "sigma_sub_quantile": 0.5}
    for table, expected in zip(ours, running.tables({name: np.array([x]) for name, x in values.items()})):
        assert_allclose(table, expected, atol=1e-4)


def test_the_direct_routes_bump_has_its_narrow_widths():
    assert own("bump").priors["bump_width"].bounds == (0.2, 2)
    assert SampledModel(InferSettings(model="bump")).priors["bump_width"].bounds == (1, 2)


@pytest.mark.parametrize(
    "name",
    ["running", "broken-power-law", "bump", "band-powers", "halos-free", "halos-coupled", "halos-lcdm"],
)
def test_a_forecasts_truth_is_lcdm(name):
    model = SampledModel(InferSettings(model=name))
    assert_allclose(model.halos_at_points(_truth(model, {}))[0][0], [1, 0.82, 1.27, 0, 0.05], atol=0.006)


def test_a_forecasts_truth_is_never_the_middle_of_a_box_in_its_place():
    for model in (own("wdm"), own("wdm", model="halos-free")):
        assert _truth(model, {}) == {
            "log10_half_mode_mass": 4,
            "sigma_sub": 0.05,
            "concentration_offset": 0,
            "outlier_share": 0.05,
        }
    skewed = replace(tilt("a"), parameters={"a": (-0.1, 0.5)})
    for choice in (DENSER, skewed):
        with pytest.raises(QuadpkError, match=r"does not say which .* is ΛCDM's. Give --truth"):
            _truth(own(choice), {})
    assert _truth(own(replace(skewed, lcdm={"a": 0})), {})["a"] == _truth(own(tilt("a")), {})["a"] == 0
