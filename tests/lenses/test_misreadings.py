"""Mistakes that would otherwise be found only after a campaign, or never."""

import numpy as np
import pytest
from conftest import LCDM, changed, default_physics

from quadpk import QuadpkError, SimulateSettings, check_lens, load_lens, load_lenses, simulate_banks
from quadpk.lenses.measurement import log_magnifications
from quadpk.lenses.misreadings import misreading
from quadpk.simulate.lens_check import refuse_faulty
from quadpk.simulate.simulator import Simulator


def ratios(**values):
    return {"photometry": {"reference": "B", "values": values, "relative_sd": dict.fromkeys(values, 0.025)}}


MAGNITUDES = {"values": {"A": 19.16, "B": 19.0, "C": 19.26, "D": 19.99}, "sd": dict.fromkeys("ABCD", 0.02)}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (ratios(A=86, C=79, D=40), "in percent"),
        (ratios(A=1 / 0.86, C=1 / 0.79, D=1 / 0.4), "upside down"),
        (ratios(A=0.16, C=0.26, D=0.99), "magnitudes"),
        ({"photometry": MAGNITUDES}, "magnitudes"),
        ({"einstein_radius": 0.4}, r"einstein_radius: is 0.4, but the images give 1\.3"),
    ],
)
def test_they_are_named_and_nothing_is_simulated(tmp_path, fields, message):
    lens = changed("WGD2038", **fields)
    with pytest.raises(QuadpkError, match=f"WGD2038: .*{message}"):
        simulate_banks(tmp_path, ["PG1115", lens])
    assert not list(tmp_path.iterdir())
    assert message.split(",")[0] in check_lens(lens).mistakes[0]


def test_a_tag_vouches_for_fluxes_that_look_misread(tmp_path):
    lens = changed("WGD2038", tags=["anomalous"], **ratios(A=1 / 0.86, C=1 / 0.79, D=1 / 0.4))
    assert simulate_banks(tmp_path, [lens], SimulateSettings(realizations=2))[0].row_count == 2


@pytest.mark.slow
def test_every_real_lens_is_accepted_with_no_tag():
    for lens in [*load_lenses(), *load_lenses(sample="jwst")]:
        assert refuse_faulty(lens.model_copy(update={"tags": []})) is None


@pytest.mark.parametrize("name", ["WGD2038", "HE0435", "PSJ1606"])
def test_anomalies_that_halos_make_are_seldom_taken_for_misreadings(name):
    def log_mu(**fixed):
        columns = Simulator(load_lens(name), default_physics(fixed=LCDM | fixed)).columns(range(300))
        return log_magnifications(columns, load_lens(name))[columns["solved"]]

    smooth, fluxes = log_mu(delta_los=0, sigma_sub=0), np.exp(log_mu(log10_c8=1.8))
    mocks = (changed(name, **ratios(A=a / b, C=c / b, D=d / b)) for a, b, c, d in fluxes)
    assert np.mean([bool(misreading(mock, smooth)) for mock in mocks]) < 0.01
