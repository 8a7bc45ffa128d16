"""A later stage never answers from inputs that have changed, nor leaves any out."""

import json
import shutil
from dataclasses import replace

import pytest
from conftest import LCDM, ROOT, in_process

import quadpk
from quadpk import QuadpkError, SimulateSettings, load_emulators, load_run, open_banks
from quadpk.cli.selection import chosen_emulators
from quadpk.emulator.store import save_emulator
from quadpk.lenses.catalogue import lens_file

PG1115 = lens_file("PG1115").read_text()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A trained bank of PG1115, in the working folder beside its lens file and a run file."""
    for name in ("banks", "emulators"):
        shutil.copytree(ROOT / "tests" / "stored" / "1" / name, tmp_path / "run" / name)
    (tmp_path / "lens.toml").write_text(PG1115)
    (tmp_path / "run.toml").write_text('lenses = ["lens.toml"]\n')
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_edited_fluxes_are_trained_on_and_never_lost(folder):
    (before,) = chosen_emulators(folder, load_run("run.toml"), None)
    edit(folder.parent / "lens.toml", "0.93", "0.7")
    for options in (
        ["--run", "run.toml"],
        ["--run", "run.toml", "--lens", "pg1115"],
        ["--lens", "lens.toml"],
    ):
        with pytest.raises(QuadpkError, match="PG1115: photometry: has changed since training"):
            in_process("infer", folder, *options)
    in_process("train", folder, "--run", "run.toml")
    (after,) = load_emulators(folder)
    assert after.lens == quadpk.load_lens("lens.toml").under("gilman2022")
    assert after.log_likelihood(LCDM) < before.log_likelihood(LCDM) - 0.3

    stored = folder / "banks" / "PG1115" / "_lens.json"
    edit(stored, "0.7,", "0.6,")
    with pytest.raises(QuadpkError, match=r"_lens.json: is damaged .*checksum.*give the lens again"):
        open_banks(folder)
    stored.unlink()
    for command in ("train", "infer"):
        with pytest.raises(QuadpkError, match=r"_lens.json: is missing.*--lens FILE"):
            in_process(command, folder)
    in_process("train", folder, "--lens", "lens.toml")
    assert load_emulators(folder)[0].fingerprint == after.fingerprint


def test_fluxes_that_are_refused_replace_nothing(folder):
    edit(folder.parent / "lens.toml", "0.93", "93")
    with pytest.raises(QuadpkError, match="no simulation comes near"):
        in_process("train", folder, "--run", "run.toml")
    assert load_emulators(folder)[0].lens.photometry == quadpk.load_lens("PG1115").photometry


@pytest.mark.parametrize("command", ["train", "infer", "calibrate", "forecast"])
def test_an_edited_redshift_or_another_samples_lens_is_refused(folder, command):
    edit(folder.parent / "lens.toml", "z_source = 1.72", "z_source = 2.0")
    with pytest.raises(QuadpkError, match=r"z_source = 1.72, .*2\.0"):
        in_process(command, folder, "--run", "run.toml")
    with pytest.raises(QuadpkError, match="einstein_radius = "):
        in_process(command, folder, "--lens", "jwst/PG1115")


@pytest.mark.parametrize("source", ["run", None], ids=["folder", "shipped"])
@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("[simulate]\nfixed = { gamma = 2.5 }", "simulate.fixed"),
        ('[simulate]\nconcentration_law = "paper"', "simulate.concentration_law"),
        (
            '[simulate]\ngalaxy = "gilman2022"\nposition_tolerance = "paper"',
            "simulate.(galaxy|position_tolerance)",
        ),
        ('[simulate]\nhalo_model = "bump"', "simulate.halo_model"),
        ('[simulate]\nproposal = "deep"', "simulate.proposal"),
        ("[simulate]\nseed = 4", "simulate.seed"),
        ("[simulate]\nrealizations = 400000", "simulate.realizations"),
        ('[train]\nemulator = "kde"', "train.emulator"),
        ("[train]\nseed = 1", "train.seed"),
        ("[train.priors]\ngamma = [1.9, 1.95]", "train.priors"),
    ],
)
def test_a_setting_of_an_earlier_stage_must_be_what_was_made(folder, source, text, field):
    (folder / "other.toml").write_text(f'lenses = ["PG1115"]\n{text}')
    with pytest.raises(QuadpkError, match=f"was made with {field} = "):
        in_process("infer", *filter(None, [source]), "--run", folder / "other.toml")
    if field.startswith("simulate") and source:
        with pytest.raises(QuadpkError, match=f"was made with {field} = "):
            in_process("train", source, "--run", folder / "other.toml")


@pytest.mark.parametrize("file", ["gilman2022", "gilman2022-paper", "jwst"])
def test_the_run_file_that_made_emulators_is_accepted(file):
    assert chosen_emulators(None, load_run(ROOT / "runs" / f"{file}.toml"), None)


def test_a_bank_without_an_emulator_is_not_left_out(folder):
    (bank,) = quadpk.simulate_banks(folder, ["jwst/J0924"], SimulateSettings(realizations=5))
    (folder / "pk.py").write_text("flat = lambda k: 1 + 0 * k")
    for command in (
        ["infer", folder],
        ["score", f"{folder}/pk.py:flat", "--quantity=ratio", "--folder", folder],
    ):
        with pytest.raises(QuadpkError, match="has a bank but no emulator for J0924"):
            in_process(*command)
    for options in ({"without": "j0924"}, {"without": ["anomalous"]}, {"lenses": "PG1115"}):
        assert [emulator.lens.name for emulator in load_emulators(folder, **options)] == ["PG1115"]

    next(bank.folder.glob("rows-*")).unlink()  # as if its simulation was cut at the start
    for command in ("train", "infer"):
        with pytest.raises(QuadpkError, match="J0924: holds no rows"):
            in_process(command, folder)
    assert in_process("train", folder, "--without", "J0924") == 0


def test_an_emulator_from_before_its_banks_annealing_is_refused(folder):
    (emulator,) = load_emulators(folder)
    plain = emulator.validation.model_copy(update={"annealing_passes": 0})
    save_emulator(replace(emulator, validation=plain), folder / "emulators")
    with pytest.raises(QuadpkError, match="changed since training"):
        load_emulators(folder)


@pytest.mark.slow
def test_a_network_of_another_shape_is_read_as_it_is_and_trained_anew(folder):
    (emulator,) = load_emulators(folder)
    network = emulator.fit.network
    halved = network._replace(
        weights=tuple(x[:2] for x in network.weights),
        biases=tuple(x[:2] for x in network.biases),
        unsolved_weight=network.unsolved_weight[:2],
        unsolved_bias=network.unsolved_bias[:2],
    )
    save_emulator(replace(emulator, fit=emulator.fit._replace(network=halved)), folder / "emulators")
    assert json.loads((folder / "emulators" / "PG1115.json").read_text())["network"]["members"] == 2
    assert load_emulators(folder)[0].log_likelihood(LCDM) == pytest.approx(
        emulator.log_likelihood(LCDM), abs=0.1
    )
    assert quadpk.train_emulators(folder)[0].fit.network.shape == network.shape


@pytest.mark.parametrize("version", [1, 2])
def test_an_emulator_file_that_lacks_any_key_is_named(folder, version):
    path = folder / "emulators" / "PG1115.json"
    if version == 2:
        save_emulator(load_emulators(folder)[0], path.parent)
    header = json.loads(path.read_text())
    for key in header.keys() - {"quadpk_version"}:
        path.write_text(json.dumps({name: value for name, value in header.items() if name != key}))
        with pytest.raises(QuadpkError, match=f"PG1115.json: is damaged .*({key}|checksum)"):
            load_emulators(folder)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "pk.py:flat", "--quantity=ratio", "-n", 500], "are for --direct"),
        (
            ["simulate", "--out=new", "--workers=2", "--scheduler=tcp://127.0.0.1:1"],
            "workers: .* none is used",
        ),
        (["run", "--emulator=kde", "--effective-rows=200"], "cannot use annealed weights"),
        (["infer", "--model=wdm"], "wdm needs emulators of its own"),
        (["infer", "--model=bump", "--pivot=0.5"], "pivot: changes nothing for the model bump"),
        (["infer", "--model=halos-free", "--mass-function=bhattacharya"], "mass_function: changes nothing"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(folder, arguments, message):
    with pytest.raises(QuadpkError, match=message):
        in_process(*arguments)
