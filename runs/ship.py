"""Put rebuilt data into the package.

    quadpk run runs/gilman2022.toml --out out/gilman2022
    python runs/ship.py runs/gilman2022.toml out/gilman2022

With no arguments, it rebuilds the realization that the report draws as an example.
"""

import sys

import numpy as np

import quadpk
from quadpk.emulator.shipped import shipped_folder
from quadpk.emulator.store import save_emulator
from quadpk.inference.report.halos import SIGHTLINE_FILE
from quadpk.models.halo_model import LCDM_HALOS, PIVOT_MASS_MSUN
from quadpk.settings import Physics
from quadpk.simulate.kernel.halos import tnfw
from quadpk.simulate.simulator import Simulator

LIGHTEST_SHOWN_MSUN = 1e7


def ship_emulators(run_file, run_folder):
    settings = quadpk.load_run(run_file)
    lenses = quadpk.load_lenses(settings.lenses, settings.sample, settings.without)
    for emulator in quadpk.load_emulators(run_folder, [lens.name for lens in lenses]):
        made = emulator.lens, emulator.physics, emulator.training
        if made != (
            quadpk.load_lens(emulator.lens.name, settings.sample),
            settings.simulate.physics,
            settings.train,
        ):
            sys.exit(f"{emulator.lens.name} was not made by {run_file}.")
        save_emulator(emulator, shipped_folder(settings.sample, settings.preset))


def ship_sightline():
    lens = quadpk.load_lens("HE0435")
    scene = Simulator(lens, Physics(fixed=LCDM_HALOS)).run(range(1)).scene
    halos, rays = [], []
    for plane in scene.planes[: np.argmax(scene.planes["z"] == lens.z_source) + 1]:
        rays.append([plane["z"], plane["kpc_per_arcsec"], *plane["x"][::4], *plane["y"][::4]])
        own = scene.halos[:, plane["first_halo"] : plane["end_halo"]].astype(float)
        tau = own[tnfw.TAU]
        bound = (
            own[tnfw.STRENGTH]
            / own[tnfw.INVERSE_SCALE] ** 2
            * ((tau**2 - 1) * np.log(tau) + tau * np.pi - tau**2 - 1)
        )
        masses_msun = PIVOT_MASS_MSUN * bound / plane["pivot_strength"]
        halos += [
            [plane["z"], x, y, plane["kpc_per_arcsec"], mass]
            for x, y, mass in zip(own[tnfw.X], own[tnfw.Y], masses_msun)
            if mass > LIGHTEST_SHOWN_MSUN
        ]
    np.savez_compressed(
        SIGHTLINE_FILE, halos=np.float32(halos), rays=np.float32(rays), z_lens=np.float32(lens.z_lens)
    )


if __name__ == "__main__":
    ship_emulators(*sys.argv[1:]) if sys.argv[1:] else ship_sightline()
