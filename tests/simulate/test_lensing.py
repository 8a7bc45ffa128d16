"""Whole realizations against lenstronomy and the brute-force reference."""

import numpy as np
import pytest
from conftest import LCDM, NO_HALOS, changed, default_physics
from lenstronomy.LensModel.lens_model import LensModel
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from quadpk import QuadpkError, load_lens, shipped_lenses
from quadpk.models.q_s import PAPER_BOX, Q_S_BOX
from quadpk.physics import Physics
from quadpk.simulate import batch
from quadpk.simulate.kernel.flux.quadrature import magnify
from quadpk.simulate.kernel.halos import tnfw
from quadpk.simulate.kernel.interface import MACROMODEL, Outcome
from quadpk.simulate.kernel.tracing.rays import trace
from quadpk.simulate.realization import realization
from quadpk.simulate.reference.twin import Reference
from quadpk.simulate.simulator import Simulator
from quadpk.simulate.verification import (
    brute_force_magnifications,
    brute_force_solves,
    retrace_in_lenstronomy,
)

FEW_HALOS = {**LCDM, "delta_los": 0.1, "sigma_sub": 0.005}


def first_row(lens, fixed, outcome=Outcome.EXACT, **physics):
    simulator = Simulator(load_lens(lens), Physics(fixed=fixed, **physics))
    return realization(simulator, int(np.argmax(simulator.columns(range(300))["outcome"] == outcome)))


@pytest.mark.parametrize(
    ("lens", "fixed"),
    [
        ("WGD2038", LCDM),  # no satellite
        ("PSJ1606", LCDM),  # a satellite, and a photometric redshift
        ("PG1115", {**LCDM, "source_fwhm_pc": 1.0}),
        ("HE0435", FEW_HALOS),  # a satellite behind the lens
        ("WFI2033", FEW_HALOS),  # one on the lens's plane and one behind
        ("B1422", FEW_HALOS),  # a faint image
        ("RXJ1131", FEW_HALOS),  # two source components
    ],
)
def test_lenstronomy_finds_one_source_and_the_same_magnifications(lens, fixed):
    row = first_row(lens, fixed)
    miss_arcsec, magnifications = retrace_in_lenstronomy(row)
    assert miss_arcsec < 1e-4
    assert_allclose(row.magnifications, magnifications, rtol=0.005)


def test_magnifications_match_a_uniform_grid_in_lenstronomy():
    """This shares nothing with the reference's adaptive grid."""
    row = first_row("WGD2038", {**FEW_HALOS, "log10_c8": 2.0, "delta_alpha": 0.5})
    (model, kwargs), sigma = row.to_lenstronomy(), row.draw["source_sigma"][0]
    dx, dy = np.mgrid[-40:40:0.8, -40:40:0.8].reshape(2, 1, -1) * sigma
    x, y = model.ray_shooting(
        (row.images[0][:, None] + dx).ravel(), (row.images[1][:, None] + dy).ravel(), kwargs
    )
    light = np.exp(-((x - row.source[0]) ** 2 + (y - row.source[1]) ** 2) / (2 * sigma**2))
    assert_allclose(row.magnifications, light.reshape(4, -1).sum(axis=1) * 0.8**2 / (2 * np.pi), rtol=0.005)


def test_a_satellite_in_front_of_the_lens():
    satellite = {"x": 2.0, "y": 2.5, "position_sd": 0.05, "theta_e": 0.3, "theta_e_sd": 0.05, "z": 0.1}
    row = first_row(changed("WGD2038", satellites=[satellite]), FEW_HALOS)
    assert retrace_in_lenstronomy(row)[0] < 1e-4


def test_a_satellite_behind_the_lens_is_not_corrected_again():
    """WFI2033's is seen at (−3.965, −0.022). That ray must reach the position that the lens file gives."""
    row = first_row("WFI2033", {**NO_HALOS, "shear": 0.222, "gamma": 2.05})
    model, kwargs = row.to_lenstronomy()
    z = float(row.draw["satellite_z"][1])
    *position, _, _ = model.lens_model.ray_shooting_partial_comoving(0.0, 0.0, -3.965, -0.022, 0, z, kwargs)
    angles = model.lens_model.co_moving2angle_z1_z2(*position, 0, z)
    assert angles == pytest.approx(
        (kwargs[4]["center_x"], kwargs[4]["center_y"]), abs=0.2
    )  # drawn with sd 0.05


def test_the_reference_matches_lenstronomy():
    row = first_row("WFI2033", {**FEW_HALOS, "log10_c8": 2.5})
    theta = np.random.default_rng(0).uniform(-1.5, 1.5, (50, 2)) @ [1, 1j]
    model, kwargs = row.to_lenstronomy()
    beta = Reference(row).shoot(theta, row.result["macromodel"])
    assert_allclose([beta.real, beta.imag], model.ray_shooting(theta.real, theta.imag, kwargs), atol=1e-6)


def test_an_inexact_solve_counts_only_if_its_true_images_are_close():
    row = first_row("WGDJ0405", LCDM, Outcome.WITHIN_TOLERANCE)
    assert row.result["scatter"] > 1e-5
    assert retrace_in_lenstronomy(row)[0] < 1e-4
    assert (
        0 < np.hypot(row.images[0] - row.draw["image_x"], row.images[1] - row.draw["image_y"]).max() <= 0.015
    )

    default, paper = (
        Simulator(load_lens("WGDJ0405"), Physics(fixed=LCDM, position_tolerance=rule)).columns(range(500))
        for rule in ("default", "paper")
    )
    assert 0.015 < paper["image_shift"][paper["solved"]].max() <= 0.1
    assert 0.75 < default["solved"].mean() < paper["solved"].mean()
    assert np.isnan(default["mu_1"][~default["solved"]]).all()


@pytest.mark.slow
def test_the_same_rows_are_solved_as_by_scipy():
    simulator = Simulator(load_lens("PG1115"), Physics(fixed={**FEW_HALOS, "shear": 0.01}))
    rows = [realization(simulator, row) for row in range(40)]
    assert 0.2 < np.mean([row.solved for row in rows]) < 0.9
    assert np.mean([row.solved == brute_force_solves(row) for row in rows]) >= 0.9


@pytest.mark.parametrize("galaxy", ["gilman2022", "weighted"])
def test_the_macromodels_parameters_mean_the_same_whichever_is_held(galaxy):
    batch = Simulator(load_lens("WGD2038"), Physics(fixed=FEW_HALOS, galaxy=galaxy)).run(range(100))
    assert_array_equal(batch.results["macromodel"][:, MACROMODEL.index("shear")], batch.columns["shear"])
    for models in (batch.results["macromodel"], batch.results["halo_free_macromodel"]):
        values = dict(zip(MACROMODEL, models.T))
        for first, second, size, angle in [
            ("e1", "e2", "ellipticity", "position_angle"),
            ("gamma1", "gamma2", "shear", "shear_angle"),
        ]:
            assert_allclose(values[first] + 1j * values[second], values[size] * np.exp(2j * values[angle]))


def test_the_smooth_lens_has_the_published_solution():
    images = [image | {"position_sd": 1e-9} for image in load_lens("B1422").fields()["images"]]
    row = first_row(
        changed("B1422", images=images),
        {**NO_HALOS, "gamma": 2.05, "a4": 0.0, "shear": 0.194, "source_fwhm_pc": 0.5},
    )
    assert_allclose(row.result["macromodel"][:3], [0.7806284, 0.037779, -0.0293283], atol=1e-4)
    assert_allclose(row.magnifications, [6.0196, 7.3748, 3.7649, 0.172], rtol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [({}, 0.005), ({"log10_c8": 2.5, "beta": 6.0}, 0.02), ({"log10_c8": 0.0, "beta": 15.0}, 0.005)],
)
def test_flux_ratios_match_brute_force(changes, tolerance):
    simulator = Simulator(load_lens("PSJ1606"), Physics(fixed=LCDM | changes))
    rows = [row for index in range(12) if (row := realization(simulator, index)).solved]
    quotients = np.array([row.magnifications / brute_force_magnifications(row) for row in rows])
    assert np.percentile(abs(quotients[:, 1:] / quotients[:, :1] - 1), 90) < tolerance


@pytest.mark.parametrize("lens", shipped_lenses())
def test_every_lens_runs_across_the_box(lens):
    columns = Simulator(load_lens(lens), Physics(proposal="uniform")).columns(range(60))
    mu = np.array([columns[f"mu_{i}"] for i in range(1, 5)])[:, columns["solved"]]
    assert columns["solved"].mean() > 0.6
    assert (np.isfinite(mu) & (mu >= 0)).all()


@pytest.mark.parametrize(
    ("physics", "box"),
    [(Physics(), PAPER_BOX), (Physics(concentration_law="paper"), PAPER_BOX), (default_physics(), Q_S_BOX)],
)
def test_every_corner_of_the_box_gives_finite_fluxes(physics, box):
    for corner in np.ndindex(2, 2, 2, 2, 2):
        fixed = {name: bounds[end] for (name, bounds), end in zip(box.items(), corner)}
        lens = load_lens("PSJ1606" if box is PAPER_BOX else "WGDJ0405")
        columns = Simulator(lens, physics.model_copy(update={"fixed": fixed})).columns(range(6))
        assert np.isfinite(columns["scatter"]).all()
        assert (columns["mu_1"][columns["solved"]] > 0).all(), fixed


def test_too_many_halos_are_refused(monkeypatch):
    monkeypatch.setattr(batch, "MAX_HALOS", 150_000)
    monkeypatch.setattr(batch._memory, "scene", None, raising=False)
    with pytest.raises(QuadpkError, match="limit is 150,000"):
        Simulator(load_lens("MG0414"), Physics(fixed={**LCDM, "delta_alpha": -0.6})).run(range(1))


@njit(error_model="numpy", _nrt=False)
def _magnify_again(scene, planes, draws, results):
    trace(scene, planes, draws[0], results[0].macromodel, draws[0].image_x, draws[0].image_y)
    magnify(scene, planes, draws[0], results[0])


@pytest.mark.slow
@pytest.mark.xdist_group("_magnify_again")  # it takes seconds to compile
@pytest.mark.parametrize("image", [0, 2], ids=["minimum", "saddle"])
@pytest.mark.parametrize("offset_mas", [0.0, 0.1, 1.0])
def test_a_point_mass_on_an_image(image, offset_mas):
    """The source stays put, so the image breaks up into pieces that are milliarcseconds apart."""
    simulator = Simulator(load_lens("WGD2038"), Physics(fixed={**NO_HALOS, "source_fwhm_pc": 1.0}))
    model, kwargs = realization(simulator, 0).to_lenstronomy()
    _, draws, results, scene = simulator.run(range(1))
    planes = scene.planes[: np.argmax(scene.planes["z"] == 0.78) + 1]
    main = planes[planes["is_main"].argmax()]
    theta_e = np.sqrt(main["pivot_strength"] / 100)  # of 10⁶ M☉
    x, y = np.float32(
        [draws["image_x"][0, image] + 6e-4 * offset_mas, draws["image_y"][0, image] + 8e-4 * offset_mas]
    ).tolist()
    main["first_halo"], main["end_halo"], main["is_summed"], scale = 0, 4, False, 1e-6
    halo = {
        tnfw.X: x,
        tnfw.Y: y,
        tnfw.INVERSE_SCALE: 1 / scale,
        tnfw.TAU: 1,
        tnfw.INVERSE_TAU: 1,
        tnfw.LOG_TAU: 0,
        tnfw.STRENGTH: 0,
    }
    scene.halos[:, :4] = np.array([halo[field] for field in range(tnfw.HALO_FIELDS)])[:, None]
    scene.halos[tnfw.STRENGTH, 0] = (theta_e / scale) ** 2 / (np.pi - 2)
    _magnify_again(scene, planes, draws, results)

    sigma, step = draws["source_sigma"][0, 0], 2.5e-5
    dx, dy = np.mgrid[-0.015:0.015:step, -0.015:0.015:step].reshape(2, -1) + step / 3
    model = LensModel([*model.lens_model_list[:3], "POINT_MASS"])
    beta = model.ray_shooting(
        x + dx, y + dy, [*kwargs[:3], {"theta_E": theta_e, "center_x": x, "center_y": y}]
    )
    light = np.exp(
        -((beta[0] - results["source_x"]) ** 2 + (beta[1] - results["source_y"]) ** 2) / (2 * sigma**2)
    )
    assert results["mu"][0, image] == pytest.approx(light.sum() * step**2 / (2 * np.pi * sigma**2), rel=0.01)
