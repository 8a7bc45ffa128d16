"""Scoring a spectrum, by q_s and by the direct route, and the halo models beside q_s."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from colossus.halo.concentration import concentration
from colossus.lss import mass_function
from conftest import default_physics, in_process
from numpy.testing import assert_allclose, assert_equal

import quadpk
from quadpk import Family, QuadpkError, SimulateSettings, SpectrumLikelihood, read_spectrum
from quadpk.inference.sampled_model import SampledModel
from quadpk.models.halo_model import MASS_NODES_MSUN, REDSHIFT_NODES
from quadpk.theory.cosmology import PLANCK18
from quadpk.theory.populations import Populations
from quadpk.theory.spectrum import log_power_ratio
from quadpk.theory.terms import TERM_CENTRES

LENSES = ["PG1115", "WFI2026", "HE0435"]
K = np.geomspace(1e-3, 1e3, 400)
H = PLANCK18.h


def tilted(k):
    return np.maximum(k, 1) ** -0.5


def narrow_bump(k):
    return 1 + 30 * np.exp(-0.5 * (np.log(k / 30) / 0.15) ** 2)


def cut_off(k):
    return np.exp(-((k / 30) ** 2))


@pytest.fixture(scope="module")
def scorer():
    return SpectrumLikelihood(lenses=LENSES)


def test_lcdm_scores_zero_and_others_average_over_the_nuisances(scorer):
    lcdm = scorer.score(np.ones_like)
    assert (lcdm.total, lcdm.error) == pytest.approx((0, 0), abs=2e-3)

    def averaged(n_s):
        model = SampledModel(quadpk.InferSettings(priors={"n_s": n_s, "a_run": 0, "b_run": 0}))
        values = model.values(model.quasi_random_quantiles(1024))
        likelihoods, outliers = (
            np.exp(joint.at_points(model.halos_at_points(values)[0])),
            np.exp(model.log_outliers(joint)),
        )
        share = values["outlier_share"][:, None]
        together = ((1 - share) * likelihoods + share * outliers).prod(axis=1).mean()
        return np.log([together, *0.95 * likelihoods.mean(axis=0) + 0.05 * outliers])

    joint, score = quadpk.JointLikelihood(quadpk.shipped_emulators(LENSES)), scorer.score(tilted)
    assert_allclose(
        [score.total, *(x for x, _ in score.by_lens.values())], averaged(0.4645) - averaged(0.9645), atol=0.01
    )
    assert 0.003 < score.error < 0.1 < score.total


@pytest.mark.slow
def test_both_routes_agree_where_both_apply(scorer):
    direct = quadpk.score_directly(tilted, LENSES, SimulateSettings(realizations=5000))
    assert direct.error < 0.15
    assert direct.total == pytest.approx(scorer.score(tilted).total, abs=3 * direct.error)
    assert direct.total > 5 * direct.error


@pytest.mark.slow
def test_the_jax_function_is_the_score_and_has_its_gradient(scorer):
    def of_tilt(tilt):
        return scorer(jnp.maximum(scorer.k_per_mpc, 1) ** tilt)

    assert of_tilt(-0.5) == pytest.approx(scorer.score(tilted).total, abs=1e-4)
    assert jax.grad(of_tilt)(0.1) == pytest.approx(float(of_tilt(0.12) - of_tilt(0.08)) / 0.04, rel=0.02)


@pytest.mark.parametrize("spectrum", [narrow_bump, cut_off])
def test_q_s_never_answers_for_a_spectrum_that_it_cannot_describe(scorer, spectrum):
    with pytest.raises(QuadpkError, match="quadpk score --direct"):
        scorer.score(spectrum)
    assert np.isnan(scorer(spectrum(scorer.k_per_mpc)))
    assert np.isfinite(quadpk.score_directly(spectrum, ["PG1115"], SimulateSettings(realizations=300)).total)


def table(tmp_path, text, **options):
    (tmp_path / "pk.dat").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_spectrum(tmp_path / "pk.dat", **{"quantity": "ratio", "k_unit": "1/Mpc"} | options)


def rows(k, *columns, separator=" "):
    return "".join(separator.join(f"{x:.6e}" for x in row) + "\n" for row in zip(k, *columns))


def test_camb_and_class_files_are_read_in_their_stated_units(tmp_path, planck18):
    matter = rows(K / H, planck18.matterPowerSpectrum(K / H) * tilted(K), separator="    ")
    primordial = rows(K, 2.105e-9 * (K / 0.05) ** -0.0335 * tilted(K), 1e-11 + 0 * K)
    files = {
        "#           k/h    P              \n" + matter: {"quantity": "matter", "k_unit": "h/Mpc", "h": H},
        "# Matter power spectrum P(k) at redshift z=0\n# for k=1e-05 to 1478 h/Mpc,\n#\n"
        "#    1:k (h/Mpc)              2:P (Mpc/h)^3  \n" + matter: {
            "quantity": "matter",
            "k_unit": "h/Mpc",
            "h": H,
        },
        "#  1:k [1/Mpc]   2:P_scalar(k)   3:P_tensor(k)\n" + primordial: {
            "quantity": "primordial",
            "column": 2,
        },
    }
    for text, options in files.items():
        assert_allclose(table(tmp_path, text, **options)(K), tilted(K), rtol=5e-3)
        other_unit = {"k_unit": "1/Mpc", "h": None} if "h" in options else {"k_unit": "h/Mpc", "h": H}
        with pytest.raises(QuadpkError, match="its heading says"):
            table(tmp_path, text, **options | other_unit)
    with pytest.raises(QuadpkError, match="times ΛCDM on large scales"):
        table(tmp_path, matter, quantity="matter")

    (tmp_path / "lcdm.dat").write_text(
        rows(K / H, planck18.matterPowerSpectrum(K / H) * np.maximum(K / 100, 1) ** -1)
    )
    divided = table(tmp_path, matter, quantity="matter", k_unit="h/Mpc", h=H, reference=tmp_path / "lcdm.dat")
    assert_allclose(divided(K), tilted(K) * np.maximum(K / 100, 1), rtol=1e-5)


CLEAN = rows(K, tilted(K))


@pytest.mark.parametrize(
    "saved",
    [
        "k,ratio\r\n" + CLEAN.replace(" ", ",").replace("\n", "\r\n"),
        "My model 3\n\nK;P/P0\n" + CLEAN.replace(" ", ";").replace(".", ",").replace("\n", "\n;\n"),
        CLEAN.replace(" ", "\t\t").upper().encode("utf-16"),
        "ratio k\n" + rows(tilted(K), K),
        rows(K[::-1], tilted(K[::-1])),
    ],
    ids=["csv", "title and decimal commas", "tabs", "k second", "descending"],
)
def test_a_spectrum_as_people_save_it(tmp_path, saved):
    assert_equal(table(tmp_path, saved)(K), table(tmp_path, CLEAN)(K))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (rows(K[K < 10], K[K < 10] ** 0), {}, r"k: runs from 0.001 to 9.\d+/Mpc"),
        (CLEAN + "2e3 nan\n", {}, "line 401: power: 'nan' is not a finite number"),
        ("1e-4 nan\n" + CLEAN, {}, "line 1: power"),
        ("NaN 1\n" + CLEAN, {}, "line 1: k: 'NaN'"),
        (CLEAN + "#DIV/0! 1\n", {}, "line 401: k: '#DIV/0!'"),
        (CLEAN + "2e3 -1\n", {}, "line 401: power: is negative"),
        (CLEAN + "1e3 2\n", {}, "comes twice"),
        (rows(K, K**0, K**0), {}, "column: it has 3"),
        (CLEAN, {"k_unit": "h/Mpc"}, "h: give the table's own"),
        (CLEAN, {"quantity": "primordial"}, "times ΛCDM on large scales"),
        ("\n\n", {}, "is empty"),
        ("k;ratio\n0,1;1\n50;1,5\n500;2\n2.000;2,2\n", {}, "line 5: k: the point in 2.000 could mark"),
        ("1 1\n500 2\n2.000 3\n", {}, "line 3: k: the point in 2.000 could mark"),
        ("0.1;1\n50;1,5\n2,000;2\n", {}, "line 3: k: the comma in 2,000 could mark"),
    ],
    ids=range(14),
)
def test_a_wrong_table_names_the_file_field_and_cause(tmp_path, text, options, message):
    with pytest.raises(QuadpkError, match=f"pk.dat: .*{message}"):
        table(tmp_path, text, **options)


@pytest.mark.slow
def test_the_command_gives_the_same_score_and_says_what_is_held(tmp_path, scorer, capsys):
    spectrum = table(tmp_path, CLEAN)
    lenses = [f"--lens={name}" for name in LENSES]
    in_process("score", tmp_path / "pk.dat", "--quantity=ratio", "--k-unit=1/Mpc", "--json", *lenses)
    printed = json.loads(capsys.readouterr().out)
    assert printed["total"] == scorer.score(spectrum).total
    assert "at 0.0316 above k = 1e+03/Mpc" in printed["notes"][0]


def tables(model, **values):
    given = {"subhalo_slope": -1.9, "sigma_sub_quantile": 0.5} | TERM_CENTRES | values
    return [x[0] for x in model.tables({name: np.array([value]) for name, value in given.items()})]


def test_the_direct_route_has_colossus_halos_for_lcdm(planck18):
    field, log_c, subhalos = tables(
        default_physics(halo_model="running").halos(), n_s=0.9645, a_run=0, b_run=0
    )
    z = REDSHIFT_NODES[9]
    expected = mass_function.massFunction(MASS_NODES_MSUN * H, z, model="sheth99", q_out="dndlnM") * H**3
    assert_allclose(np.exp(field[9]), expected, rtol=0.02)
    assert_allclose(
        np.exp(log_c[9]), concentration(MASS_NODES_MSUN * H, "200c", z, model="diemer19"), rtol=0.02
    )
    assert_allclose(np.exp(subhalos), 0.05 * (MASS_NODES_MSUN / 1e8) ** -0.9, rtol=1e-4)


def test_the_direct_routes_subhalos_follow_the_field():
    q_p = {"n_s": 0.7, "a_run": -0.05, "b_run": 0.0}
    direct = tables(default_physics(halo_model="running").halos(), **q_p)
    halos = Populations(MASS_NODES_MSUN, np.array([[3.0]]), quadpk.InferSettings().theory)
    change = (
        halos(np.exp(log_power_ratio(np.array(list(q_p.values())), halos.k_per_mpc, 1.0)))[0] - halos.lcdm[0]
    )
    assert change[0, 8] < np.log(0.7)
    assert_allclose(direct[2], np.log(0.05 * (MASS_NODES_MSUN / 1e8) ** -0.9) + change[0], atol=0.01)


def test_warm_dark_matter_has_the_surveys_suppression():
    warm, cold = (
        tables(
            default_physics(halo_model="wdm").halos(),
            log10_half_mode_mass=mass,
            sigma_sub=0.05,
            delta_los=1.0,
        )
        for mass in (8, -20)
    )
    assert_allclose(
        np.exp(warm[0] - cold[0])[:, [4, 8]],
        np.tile([1 / (1 + 1.95 * 10**0.8), 1 / 2.95], (32, 1)),
        rtol=1e-4,
    )
    assert np.exp(warm[2] - cold[2])[8] == pytest.approx(1 / 2.95, rel=1e-4)
    assert np.exp(warm[1] - cold[1])[0, 8] == pytest.approx(61**-0.17, rel=1e-4)
    warmest = tables(
        default_physics(halo_model="wdm").halos(), log10_half_mode_mass=10, sigma_sub=0.05, delta_los=1.0
    )
    assert np.exp(warmest[1].min()) == pytest.approx(1.2)


def test_a_changed_family_is_never_mixed_with_its_old_bank(tmp_path):
    def family(knee):
        return Family("mine", {"tilt": (-0.5, 0.5)}, lambda values, k: values["tilt"] * np.log1p(k / knee))

    (bank,) = quadpk.simulate_banks(
        tmp_path, ["WGD2038"], SimulateSettings(halo_model=family(5), realizations=40)
    )
    assert list(bank.parameters) == ["tilt", "sigma_sub_quantile", *TERM_CENTRES]
    assert quadpk.rebuild_row(bank, 33, family(5)).magnifications[0] == pytest.approx(bank.read()["mu_1"][33])
    with pytest.raises(QuadpkError, match="halo_model = mine#"):
        quadpk.simulate_banks(tmp_path, ["WGD2038"], SimulateSettings(halo_model=family(6), realizations=50))
    with pytest.raises(QuadpkError, match="needs the family mine"):
        quadpk.rebuild_row(bank, 0)


@pytest.mark.slow
def test_cobaya_samples_the_likelihood(scorer):
    from cobaya import get_model, run
    from cobaya.log import LoggedError

    info = {
        "likelihood": {"quadpk.cobaya.FluxRatios": {"lenses": LENSES}},
        "params": {
            "n_s_small_scale": {"prior": {"min": 0.2, "max": 1.7}, "proposal": 0.5},
            "a_run": 0,
            "b_run": 0,
        },
        "sampler": {"mcmc": {"max_samples": 1000, "Rminus1_stop": 1e-9, "seed": 1}},
    }
    _, sampler = run(info)
    grid = np.linspace(0.2, 1.7, 61)
    weights = np.exp([scorer(np.maximum(scorer.k_per_mpc, 1) ** (n_s - 0.9645)) for n_s in grid])
    assert sampler.products()["sample"].mean()[0] == pytest.approx(
        np.average(grid, weights=weights), abs=0.06
    )
    assert np.average(grid, weights=weights) < 0.8

    info["likelihood"]["quadpk.cobaya.FluxRatios"]["model"] = "bump"
    info["params"] = {"bump_height": {"prior": {"min": 0, "max": 50}}, "log10_k_peak": 1.3, "bump_width": 0.2}
    with pytest.raises(LoggedError, match="q_s cannot describe"):
        get_model(info).loglike({"bump_height": 30})


def test_numbers_of_three_decimals_are_not_taken_for_thousands(tmp_path):
    for text in ("1.000 1.000\n500.000 2.000\n", "0.1 1\n500.000 2\n", "0,1;1\n500,000;2\n"):
        assert table(tmp_path, text).k_per_mpc[-1] == 500


@pytest.fixture(scope="module")
def camb_power():
    """Linear and non-linear, at K, for Planck 2018."""
    import camb

    options = {"H0": 100 * H, "ombh2": 0.02242, "omch2": 0.11933, "As": 2.105e-9, "ns": 0.9665}
    results = camb.get_results(camb.set_params(**options, redshifts=[0], kmax=20, WantCls=False))
    units = {"hubble_units": False, "k_hunit": False, "extrap_kmax": 2e3, "silent": True}
    return [results.get_matter_power_interpolator(nonlinear=x, **units).P(0, K) for x in (False, True)]


@pytest.mark.parametrize("start", [1e-3, 0.9])
def test_cambs_non_linear_power_is_refused_by_name_and_its_linear_scores_zero(
    tmp_path, camb_power, scorer, start
):
    (linear, non_linear), k = (power[start <= K] for power in camb_power), K[start <= K]
    options = {"quantity": "matter", "k_unit": "h/Mpc", "h": H}
    assert scorer.score(table(tmp_path, rows(k / H, linear * H**3), **options)).total == pytest.approx(
        0, abs=0.05
    )
    with pytest.raises(QuadpkError, match=r"pk\.dat: .*seems to be non-linear"):
        table(tmp_path, rows(k / H, non_linear * H**3), **options)


def test_functions_get_the_checks_that_tables_get(camb_power, scorer):
    linear, non_linear = (
        lambda k, power=power: np.exp(np.interp(np.log(k), np.log(K), np.log(power))) for power in camb_power
    )
    assert_allclose(quadpk.as_ratio(linear, "matter")(K[K < 10]), 1, atol=0.06)
    for function, quantity, message in (
        (non_linear, "matter", "non-linear"),
        (lambda k: linear(k * H) * H**3, "matter", "on large scales"),
        (linear, "primordial", "on large scales"),
        (linear, "mater", "Did you mean matter"),
        (
            lambda k: k.missing,
            "ratio",
            r"test_own_spectra.py: line \d+: the spectrum failed with AttributeError",
        ),
    ):
        with pytest.raises(QuadpkError, match=message):
            quadpk.as_ratio(function, quantity)
    for score in (scorer.score, quadpk.score_directly):
        with pytest.raises(QuadpkError, match="on large scales"):
            score(linear)


def steep(k):
    return np.exp(0.3 * np.log(np.maximum(k, 1)) ** 2)


@pytest.mark.slow
def test_every_interface_says_when_q_s_is_held_at_the_edge(scorer, caplog):
    from cobaya import get_model

    assert "held at the edge" in scorer.score(steep).notes[0]
    assert scorer.score(tilted).notes == []
    for evaluate in (scorer, jax.jit(jax.grad(scorer))):
        scorer._has_warned = False
        caplog.clear()
        for spectrum, warnings in ((tilted, 0), (steep, 1), (steep, 1)):
            jax.block_until_ready(evaluate(spectrum(scorer.k_per_mpc)))
            jax.effects_barrier()
            assert caplog.text.count("held at the edge") == warnings

    params = {"n_s_small_scale": 0.9645, "a_run": {"prior": [-1, 1]}, "b_run": 0, "quadpk_held_at_edge": None}
    model = get_model({"likelihood": {"quadpk.cobaya.FluxRatios": {"lenses": "PG1115"}}, "params": params})
    assert [model.loglike([a_run])[1][0] for a_run in (0.1, 0.3)] == [0, 1]


def test_beside_a_theory_code_its_own_tilt_still_reaches_it():
    from cobaya import get_model

    family = Family("tilt", {"ns": (-0.5, 0.5)}, lambda values, k: values["ns"] * np.log(np.maximum(k, 1)))
    info = {
        "theory": {"camb": {"extra_args": {"redshifts": [0], "kmax": 2}}},
        "likelihood": {
            "quadpk.cobaya.FluxRatios": {"lenses": "PG1115", "model": family},
            "cmb": {"external": lambda _self: 0.0, "requires": {"sigma8": None}},
        },
        "params": {
            "ns": {"prior": [0.8, 1.2]},
            "ns_small_scale": {"prior": [-0.5, 0.5]},
            "H0": 67.66,
            "As": 2.1e-9,
            "sigma8": None,
        },
    }
    model = get_model(info)
    (usual, (sigma8,)), (same, (bluer,)), (other, (again,)) = map(
        model.loglike, ([0.96, 0], [1.1, 0], [0.96, 0.4])
    )
    assert (usual, again) == (same, sigma8)
    assert bluer > 1.03 * sigma8
    assert other < usual - 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"priors": {"n_s": [0.9, 1]}}}, "priors.n_s: changes nothing"),
        ({"settings": {"draws": 50}}, "draws: changes nothing"),
        ({"folder": "out", "sample": "jwst"}, "sample: picks among the shipped"),
    ],
)
def test_cobaya_refuses_an_option_that_cannot_apply(options, message):
    from cobaya import get_model

    with pytest.raises(QuadpkError, match=message):
        get_model(
            {"likelihood": {"quadpk.cobaya.FluxRatios": options}, "params": {"a_run": {"prior": [0, 1]}}}
        )
