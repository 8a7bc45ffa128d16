"""Banks made elsewhere, from a toy whose likelihood is known."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from toys import POINTS, TOY, TRUTH, toy_columns

from quadpk import QuadpkError, SimulateSettings, TrainSettings, import_bank, simulate_banks, train_emulators

OPTIONS = {"lens": "HE0435", "ranges": TOY.parameters, "images": list("DBCA")}
DRAWN = 60_000


def toy_output(tolerance=np.inf, drawn=DRAWN):
    """Parameters with their summary statistic, and fluxes in the order D, B, C, A."""
    rng = np.random.default_rng(0)
    columns = toy_columns(rng.uniform([0, -1], [1, 1], (drawn, 2)), rng)
    fluxes = np.column_stack([columns[f"mu_{i}"] for i in range(1, 5)])
    distance = np.linalg.norm(fluxes[:, 1:] / fluxes[:, :1] - np.array([0.976, 1.0, 0.65]) / 0.96, axis=1)
    kept = distance < tolerance
    return np.column_stack([columns["blur"], columns["pull"], distance, distance])[kept], fluxes[kept][
        :, [3, 1, 2, 0]
    ]


def write_jobs(folder, parameters, fluxes):
    """As samana and quadmodel do: trailing spaces, and a header that lacks its last name."""
    for number, rows in enumerate(np.array_split(np.arange(len(fluxes)), 2), 1):
        (job := folder / f"job_{number}").mkdir(parents=True)
        np.savetxt(
            job / "parameters.txt",
            parameters[rows],
            newline=" \n",
            header="blur pull summary_statistic",
            comments="",
        )
        np.savetxt(job / "fluxes.txt", fluxes[rows], newline=" \n")
    return folder


def test_a_bank_cut_at_a_tolerance_gives_the_likelihood_only_by_estimators_that_allow_for_it(tmp_path):
    parameters, fluxes = toy_output(0.3)
    assert len(fluxes) < 0.9 * DRAWN
    import_bank(write_jobs(tmp_path / "jobs", parameters, fluxes), tmp_path, tried=DRAWN, **OPTIONS)
    with pytest.raises(QuadpkError, match="--emulator gp"):
        train_emulators(tmp_path)
    (gp,) = train_emulators(tmp_path, settings=TrainSettings(emulator="gp"))
    assert_allclose(gp.log_likelihood(POINTS), TRUTH, atol=0.1)
    assert not gp.has_density
    (kde,) = train_emulators(tmp_path, settings=TrainSettings(emulator="kde"))
    assert np.std(kde.log_likelihood(POINTS) - TRUTH) < 0.3
    with pytest.raises(QuadpkError, match="never mixed"):
        simulate_banks(tmp_path, ["HE0435"], SimulateSettings(realizations=10))


def test_a_tolerance_within_the_errors_is_refused(tmp_path):
    import_bank(write_jobs(tmp_path / "jobs", *toy_output(0.08)), tmp_path, tried=DRAWN, **OPTIONS)
    with pytest.raises(QuadpkError, match="tolerance is too tight"):
        train_emulators(tmp_path, settings=TrainSettings(emulator="gp"))


def test_jobs_a_merged_file_and_a_table_give_the_same_rows(tmp_path):
    parameters, fluxes = toy_output(drawn=20)
    with h5py.File(tmp_path / "merged.hdf5", "w") as file:
        file.update(
            parameters=parameters[:, :3],
            param_names=["blur", "pull", "summary_statistic"],
            magnifications=fluxes,
        )
    header = "Our run\nBLUR;push;summary statistic;Flux D;Flux B;Flux C;Flux A"
    np.savetxt(
        tmp_path / "table.csv",
        np.hstack([parameters[:, :3], fluxes]),
        delimiter=";",
        header=header,
        comments="",
    )
    jobs, merged = (
        import_bank(source, tmp_path / name, tried=30, **OPTIONS).read()
        for name, source in (
            ("a", write_jobs(tmp_path / "jobs", parameters, fluxes)),
            ("b", tmp_path / "merged.hdf5"),
        )
    )
    table = import_bank(
        tmp_path / "table.csv", tmp_path / "c", tried=30, rename={"push": "pull"}, **OPTIONS | {"images": ()}
    )
    assert_allclose(jobs["mu_1"], fluxes[:, 3])
    assert_equal(jobs, merged)
    assert_equal(jobs, table.read())


def test_a_complete_table_keeps_its_unsolved_rows(tmp_path):
    (tmp_path / "table.csv").write_text(
        "blur,pull,mu_1,mu_2,mu_3,mu_4\n0.1,0,1,-2,3,4\n0.2,0,,,,\n0.3,0,nan,nan,nan,nan\n"
    )
    bank = import_bank(tmp_path / "table.csv", tmp_path, complete=True, **OPTIONS)
    assert (bank.read()["solved"].tolist(), bank.read()["mu_2"][0], bank.is_selected) == (
        [True, False, False],
        2,
        False,
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tried": None}, "--tried"),
        ({"tried": None, "complete": True}, "--tried"),
        ({"tried": 5}, "from its 20 rows"),
        ({"images": ()}, "--images"),
        ({"ranges": {}}, "--range"),
        ({"ranges": {"blur": (0, 0.5)}}, "blur: runs from .* not within the range given"),
        ({"ranges": {"blurr": (0, 1)}}, "Did you mean blur"),
    ],
)
def test_what_is_not_stored_is_asked_for(tmp_path, changes, message):
    with pytest.raises(QuadpkError, match=message):
        import_bank(
            write_jobs(tmp_path / "jobs", *toy_output(drawn=20)),
            tmp_path,
            **OPTIONS | {"tried": 30} | changes,
        )
    assert not (tmp_path / "banks").exists()
