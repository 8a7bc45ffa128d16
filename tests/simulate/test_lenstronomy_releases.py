"""The export on either side of lenstronomy's pull request 872, which turns elliptical multipoles with the galaxy."""

import numpy as np
import pytest
from conftest import LCDM
from lenstronomy.LensModel.Profiles import multipole
from lenstronomy.LensModel.Profiles.base_profile import LensProfileBase
from numpy.testing import assert_allclose

from quadpk import SimulateSettings, rebuild_row, simulate_banks, verify_banks
from quadpk.simulate.reference import to_lenstronomy

INSTALLED = multipole.EllipticalMultipole()


def along_x(method, x, y, m, a_m, angle, q, r_E):
    angles = {"varphi_m": angle, "phi_ref": 0.0} if "phi_ref" in INSTALLED.param_names else {"phi_m": angle}
    return getattr(INSTALLED, method)(x, y, m=m, a_m=a_m, q=q, r_E=r_E, **angles)


class Before(LensProfileBase):
    param_names = ("m", "a_m", "phi_m", "q", "center_x", "center_y", "r_E")

    def derivatives(self, x, y, m, a_m, phi_m, q, center_x=0, center_y=0, r_E=1):
        return along_x("derivatives", x - center_x, y - center_y, m, a_m, phi_m, q, r_E)


class After(LensProfileBase):
    param_names = ("m", "a_m", "varphi_m", "q", "phi_ref", "center_x", "center_y", "r_E")

    def derivatives(self, x, y, m, a_m, varphi_m, q, phi_ref, center_x=0, center_y=0, r_E=1):
        turn = np.array([[np.cos(phi_ref), np.sin(phi_ref)], [-np.sin(phi_ref), np.cos(phi_ref)]])
        return turn.T @ along_x(
            "derivatives", *(turn @ [x - center_x, y - center_y]), m, a_m, varphi_m, q, r_E
        )


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    fixed = {**LCDM, "delta_los": 0.01, "sigma_sub": 0.001, "a1": 0.01, "a3": -0.01, "a4": 0.015}
    settings = SimulateSettings(realizations=8, fixed=fixed)
    return simulate_banks(tmp_path_factory.mktemp("run"), ["jwst/J0608"], settings)[0]


@pytest.mark.parametrize("release", [Before, After])
def test_rows_verify_with_either_signature(bank, release, monkeypatch):
    for module in (multipole, to_lenstronomy):
        monkeypatch.setattr(module, "EllipticalMultipole", release)
    (audit,) = verify_banks(bank.folder.parents[1], rows=1)
    assert audit.source_miss_arcsec < 1e-4
    assert_allclose(audit.ratio_errors, 0, atol=0.005)


def test_the_exported_kwargs_suit_the_later_profile(bank):
    model, kwargs = rebuild_row(bank, 0).to_lenstronomy()
    waves = [values for name, values in zip(model.lens_model_list, kwargs) if name == "MULTIPOLE_ELL"]
    assert [wave["m"] for wave in waves] == [1, 3, 4]
    x, y = np.random.default_rng(0).uniform(-2, 2, (2, 16))
    for wave in waves:
        assert abs(np.sin(2 * wave["phi_ref"])) > 0.1
        ours = to_lenstronomy.TurnedMultipole().derivatives(x, y, **wave)
        assert_allclose(ours, After().derivatives(x, y, **wave), atol=1e-12)
