"""Banks made elsewhere, from a toy whose likelihood is known."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from toys import POINTS, TOY, TRUTH, toy_columns

from quadpk import QuadpkError, SimulateSettings, TrainSettings, import_bank, simulate_banks, train_emulators
from quadpk.banks.uniformity import fault_in_draws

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


@pytest.mark.slow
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
        ({"complete": True}, "--tried is given too"),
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


def table_of(tmp_path, **columns):
    rows = len(next(iter(columns.values())))
    fluxes = dict(zip(("mu_1", "mu_2", "mu_3", "mu_4"), toy_output(drawn=rows)[1].T))
    named = columns | fluxes
    np.savetxt(
        tmp_path / "t.csv",
        np.transpose(list(named.values())),
        delimiter=",",
        header=",".join(named),
        comments="",
    )
    return tmp_path / "t.csv"


EVEN = np.random.default_rng(0).random(2000)
BLUR = OPTIONS | {"ranges": {"blur": (0, 1)}}


@pytest.mark.parametrize(
    ("columns", "tried", "message"),
    [
        ({"blur": EVEN**1.3}, None, "blur: was not drawn uniformly"),
        ({"blur": 0.98 * EVEN}, None, "blur: runs from .* does not fill the range"),
        ({"blur": 0.8 * EVEN}, 100_000, "does not fill the range"),
        ({"blur": EVEN**4}, 2500, "was not drawn uniformly"),
        ({"blur": EVEN, "importance_weight": 1 + EVEN}, None, "importance_weight: varies"),
    ],
)
def test_draws_that_are_not_as_stated_are_refused(tmp_path, columns, tried, message):
    with pytest.raises(QuadpkError, match=message):
        import_bank(table_of(tmp_path, **columns), tmp_path, tried=tried, complete=not tried, **BLUR)


def test_honest_draws_are_accepted_though_a_tolerance_shapes_them():
    rng = np.random.default_rng(1)
    for count in [3, 30, 300, 3000, 30_000] * 20:
        draws = rng.random(count)
        assert fault_in_draws(draws, 0, 1, None) is None
        kept = draws[rng.random(count) < np.exp(-0.5 * ((draws - rng.random()) / rng.uniform(0.03, 1)) ** 2)]
        assert len(kept) < 2 or fault_in_draws(kept, 0, 1, count) is None


def test_importing_again_under_other_names_is_never_mixed(tmp_path):
    source, options = table_of(tmp_path, blur=EVEN, importance_weight=0 * EVEN + 1), BLUR | {"complete": True}
    first = import_bank(source, tmp_path, **options)
    renamed = options | {"ranges": {"haze": (0, 1)}, "rename": {"blur": "haze"}}
    for other in (renamed, options | {"ranges": {"blur": (0, 1.001)}}):
        with pytest.raises(QuadpkError, match="never mixed"):
            import_bank(source, tmp_path, **other)
    assert "blur" in first.read()
    assert import_bank(source, tmp_path / "other", **renamed).fingerprint != first.fingerprint
    with pytest.raises(QuadpkError, match="no --range is given for haze"):
        import_bank(source, tmp_path, **options, rename={"blur": "haze"})


def test_a_run_with_an_infinite_tolerance_trains_the_neural_kind(tmp_path):
    jobs = write_jobs(tmp_path / "jobs", *toy_output(drawn=3000))
    for share, options in (("1.0", {}), ("1.0", {"tried": 3100}), ("0.9", {"complete": True})):
        (jobs / "job_1" / "acceptance_ratio.txt").write_text(f"{share} \n")
        assert not import_bank(jobs, tmp_path, **OPTIONS, **options).is_selected
    (neural,) = train_emulators(tmp_path)
    assert_allclose(neural.log_likelihood(POINTS), TRUTH, atol=0.25)
    (jobs / "job_1" / "acceptance_ratio.txt").write_text("0.02 \n")
    with pytest.raises(QuadpkError, match=r"it kept 2\.00% of its realizations"):
        import_bank(jobs, tmp_path, complete=True, **OPTIONS)


@pytest.mark.parametrize("file", ["fluxes.txt", "parameters.txt"])
@pytest.mark.parametrize(
    "cut", [lambda text: text[:-6], lambda text: text[: text.rindex("\n", 0, -1) + 1], lambda text: ""]
)
def test_a_half_written_job_is_named_and_skipped(tmp_path, caplog, file, cut):
    parameters, fluxes = toy_output(drawn=40)
    path = write_jobs(tmp_path / "jobs", parameters, fluxes) / "job_1" / file
    path.write_text(cut(path.read_text()))
    assert_allclose(
        import_bank(tmp_path / "jobs", tmp_path, tried=50, **OPTIONS).read()["blur"], parameters[20:, 0]
    )
    assert "job_1: was skipped" in caplog.text
