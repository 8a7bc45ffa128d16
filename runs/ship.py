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
from quadpk.models.q_s import LCDM_HALOS
from quadpk.simulate.realization import realization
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
    simulator = Simulator(lens, quadpk.SimulateSettings(fixed=LCDM_HALOS, far_halos="each").physics)
    halo_planes = {plane.z: plane for plane in realization(simulator, 0).planes}
    traced = simulator.run(range(1)).scene.planes
    halos, rays = [], []
    for plane in traced[: np.argmax(traced["z"] == lens.z_source) + 1]:
        rays.append([plane["z"], plane["kpc_per_arcsec"], *plane["x"][::4], *plane["y"][::4]])
        if own := halo_planes.get(plane["z"]):
            halos += [
                [own.z, x, y, plane["kpc_per_arcsec"], mass]
                for (x, y), mass in zip(own.halos[:, :2], own.bound_mass_msun)
                if mass > LIGHTEST_SHOWN_MSUN
            ]
    np.savez_compressed(
        SIGHTLINE_FILE, halos=np.float32(halos), rays=np.float32(rays), z_lens=np.float32(lens.z_lens)
    )


if __name__ == "__main__":
    ship_emulators(*sys.argv[1:]) if sys.argv[1:] else ship_sightline()
