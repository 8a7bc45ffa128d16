from itertools import permutations

import numpy as np
import pytest
from conftest import changed
from numpy.testing import assert_allclose
from scipy import stats

from quadpk import load_lens, shipped_lenses
from quadpk.emulator.kinds.error_quadrature import error_nodes
from quadpk.lenses.measurement import Measurement


def weight(lens, mu, solved=True):
    columns = {f"mu_{i + 1}": np.array([value]) for i, value in enumerate(mu)}
    return Measurement(load_lens(lens)).weights(columns | {"solved": np.array([solved])})[0]


def test_errors_on_ratios_are_gaussian_in_the_linear_ratio():
    measured = np.array([0.93, 0.16, 0.21])
    expected = stats.norm(measured, [0.06, 0.07, 0.04]).pdf([0.9, 0.05, 0.25]).prod()
    assert weight("PG1115", [20, 18, 1, 5]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("a", "c", "sds"), [(1.67, 1.22, (0.04, 0.03)), (1.61, 1.07, (0.02, 0.12))])
def test_two_sided_errors_to_another_reference(a, c, sds):
    peak = 2 / np.pi / (0.06 * 0.15)
    assert (abs(a - 1.63), abs(c - 1.19)) == pytest.approx(sds)
    assert weight("RXJ1131", [10 * a, 10, 10 * c, 1]) == pytest.approx(peak * np.exp(-1))


def test_a_covariance():
    covariance = [[4e-3, 3e-3], [3e-3, 9e-3]]
    lens = changed(
        "HE0435", photometry={"reference": "C", "values": {"D": 0.6, "A": 1.0}, "covariance": covariance}
    )
    assert weight(lens, [2.2, 7, 2, 1.1]) == pytest.approx(
        stats.multivariate_normal([0.6, 1], covariance).pdf([0.55, 1.1])
    )


@pytest.mark.parametrize("model", [[0.88, 1.0, 0.474], [0.9, 1.0, 0.47]])
def test_errors_on_fluxes_give_the_density_of_noisy_ratios(model):
    measured = np.array([0.88, 1.0, 0.474])
    fluxes = np.random.default_rng(0).normal(model, measured * [0.011364, 0.01, 0.012766], (2_000_000, 3))
    half_widths = np.array([0.003, 0.0015])
    inside = (abs(fluxes[:, 1:] / fluxes[:, :1] - measured[1:] / measured[0]) < half_widths).all(axis=1)
    assert weight("B1422", [*model, 0.3]) == pytest.approx(inside.mean() / np.prod(2 * half_widths), rel=0.06)


def test_unused_images_overall_brightness_and_unsolved_rows():
    assert weight("B1422", [6, 7, 3.3, 0.01]) == pytest.approx(weight("B1422", [60, 70, 33, 50]))
    assert weight("B1422", [6, 7, 3.3, 0.01]) > 0
    assert weight("B1422", [6, 7, 3.3, 0.01], solved=False) == 0
    assert [weight("B1422", [6, mu, 3.3, 1]) for mu in (0, np.inf)] == [0, 0]


def test_which_flux_comes_first_changes_weights_by_one_constant():
    """Ratios are taken to the first label, so the images are relabelled to put each first in turn."""
    fields, quotients, firsts = load_lens("HE0435").fields(), [], set()
    for labels in permutations("ABCD"):
        new = dict(zip("ABCD", labels))
        photometry = {
            key: {new[old]: x for old, x in by_label.items()}
            for key, by_label in fields["photometry"].items()
        }
        images = [image | {"label": new[image["label"]]} for image in fields["images"]]
        lens = changed("HE0435", images=images, photometry=photometry)
        quotients.append(weight(lens, [6, 6.5, 6, 3.6]) / weight(lens, [6, 6, 6.3, 4]))
        firsts.add(Measurement(lens).values[0])
    assert len(firsts) == 4
    assert_allclose(quotients, quotients[0])


@pytest.mark.parametrize("unit", [1e42, 1e-17, 1e-60])
def test_the_unit_of_flux_changes_nothing(unit):
    photometry = load_lens("WGD2038").fields()["photometry"]
    lens = changed(
        "WGD2038", photometry=photometry | {"values": {k: unit * x for k, x in photometry["values"].items()}}
    )
    assert weight(lens, [8.5, 10, 8, 4]) == pytest.approx(weight("WGD2038", [8.5, 10, 8, 4]))
    for ours, usual in zip(error_nodes(Measurement(lens)), error_nodes(Measurement(load_lens("WGD2038")))):
        assert_allclose(ours, usual, rtol=1e-4, atol=1e-4)


def test_two_sided_noise_is_that_of_the_density():
    measurement = Measurement(load_lens("RXJ1131"))
    truth = np.array([1.6, 1.1])
    observed = measurement.noisy_ratios(np.tile(np.log(truth), (100_000, 1)), np.random.default_rng(0))
    assert_allclose((observed < truth).mean(axis=0), [0.04 / 0.06, 0.03 / 0.15], atol=0.01)
    assert_allclose((truth - observed).mean(axis=0), np.sqrt(2 / np.pi) * np.array([0.02, -0.09]), atol=1e-3)


@pytest.mark.parametrize("name", shipped_lenses())
@pytest.mark.parametrize(("spread", "shift"), [(0.1, 0.0), (0.15, 0.1), (0.5, -0.2)])
def test_error_nodes_integrate_the_measurement_density(name, spread, shift):
    lens = load_lens(name)
    measurement, nodes = Measurement(lens), error_nodes(Measurement(lens))
    log_mu = np.zeros(4)
    log_mu[measurement.images[1:]] = np.log(measurement.ratios) + shift
    log_mu = np.random.default_rng(0).normal(log_mu, spread / np.sqrt(2), (300_000, 4))
    whitened = (log_mu[:, 1:] - log_mu[:, :1]) @ nodes.whitening.mT - nodes.centre[:, None]
    approximate = np.exp(nodes.log_height[:, None] - 0.5 * (whitened**2).sum(axis=2)).sum(axis=0).mean()
    assert approximate == pytest.approx(
        np.exp(measurement.log_density(measurement.log_ratios(log_mu))).mean(), rel=0.03
    )
