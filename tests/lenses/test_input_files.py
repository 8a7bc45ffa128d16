import re

import pytest
from conftest import changed

from quadpk import QuadpkError, load_lens, load_run, shipped_lenses
from quadpk.lenses.catalogue import lens_file, load_lenses

HE0435 = lens_file("HE0435").read_text()
ERRORS = "relative_sd = { A = 0.05, B = 0.049, C = 0.048, D = 0.056 }"


def test_eleven_lenses_ship_with_their_citations():
    lenses = load_lenses([])
    assert [lens.name for lens in lenses] == shipped_lenses()
    assert len(lenses) == 11
    assert all({"astrometry", "fluxes"} <= set(lens.references) for lens in lenses)


def test_names_are_found_in_any_case_and_counted_once():
    assert load_lens("he0435") == load_lens("HE0435")
    with pytest.raises(QuadpkError, match="Did you mean HE0435"):
        load_lens("HE435")
    with pytest.raises(QuadpkError, match="twice"):
        load_lenses(["HE0435", changed("B1422", name="he0435")])


@pytest.mark.parametrize(
    "saved",
    [HE0435.replace("\n", "\r\n"), "\ufeff" + HE0435, HE0435.replace("\n\n", "\n \n\t\n")],
    ids=["crlf", "bom", "blanks"],
)
def test_a_lens_file_as_editors_save_it(tmp_path, saved):
    (tmp_path / "lens.toml").write_bytes(saved.encode())
    assert load_lens(tmp_path / "lens.toml") == load_lens("HE0435")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("z_source =", "z_sorce =", "unknown key 'z_sorce'. Did you mean z_source"),
        ("z_source = 1.69", "z_source = 0.3", "z_source: 0.3 is not behind the lens"),
        ("z_source = 1.69", "z_source = 1,69", "not valid TOML.*line"),
        ("z_source = 1.69", "z_source = true", "z_source: .*number"),
        ("x = 0.306", "x = nan", r"images\[2\].x: .*finite"),
        ('    { label = "D", x = -0.384, y = 1.026, position_sd = 0.005 },\n', "", "images: .*at least 4"),
        ('label = "D"', 'label = "A"', "two are labelled A"),
        ("shear = [0.015, 0.17]", "shear = [0.17, 0.015]", "shear: a range is"),
        ("A = 0.05,", "A = 5,", "photometry: relative_sd is a fraction"),
        ("shear = [0.015, 0.17]", "shear = 0.1", "shear: "),
        ('name = "HE0435"', 'name = "../HE0435"', "name: "),
        ("D = 0.", "E = 0.", "no image is labelled E"),
        (", D = 0.056", "", "photometry: there are values for"),
        (
            ERRORS,
            "covariance = [[1, 2, 0, 0], [2, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]",
            "positive definite",
        ),
        ('position = "lensing-corrected"', "", r"satellites\[1\]: it is behind the lens"),
    ],
)
def test_a_wrong_lens_file_names_the_file_field_and_cause(tmp_path, old, new, message):
    assert old in HE0435
    (tmp_path / "mine.toml").write_text(HE0435.replace(old, new))
    with pytest.raises(QuadpkError, match=f"mine.toml: .*{message}"):
        load_lens(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("content", "message"),
    [(HE0435.encode("utf-16"), "UTF-8"), (b"#" * 1_000_001, "limit"), (b"", "is empty")],
    ids=["utf-16", "huge", "empty"],
)
def test_unreadable_files(tmp_path, content, message):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(QuadpkError, match=message):
        load_lens(tmp_path / "mine.toml")


def test_a_lens_file_and_a_run_file_are_told_apart(tmp_path):
    (tmp_path / "lens.toml").write_text(HE0435)
    (tmp_path / "run.toml").write_text('sample = "jwst"\n[simulate]\nrealizations = 10')
    with pytest.raises(QuadpkError, match="is a run file, not a lens"):
        load_lens(tmp_path / "run.toml")
    with pytest.raises(QuadpkError, match="is a lens, not a run file"):
        load_run(tmp_path / "lens.toml")


def test_degrees_are_not_taken_for_arcsec():
    images = [
        image | {"x": image["x"] / 3600, "y": image["y"] / 3600}
        for image in load_lens("B1422").fields()["images"]
    ]
    with pytest.raises(QuadpkError, match="Are they in degrees"):
        changed("B1422", images=images)


CATALOGUE = """\
name,z_lens,z_source,x_A,y_A,x_B,y_B,x_C,y_C,x_D,y_D,position_sd,reference,ratio_A,ratio_C,sd_A,sd_minus_C,sd_plus_C,\
shear_min,shear_max,source_fwhm_min_pc,source_fwhm_max_pc
One,0.3,0.66,-2.037,-0.52,-2.076,0.662,-1.46,-1.632,1.074,0.356,0.005,B,1.63,1.19,0.03,0.12,0.03,0.06,0.28,25,60
Two,0.4,1.66,-2.037,-0.52,-2.076,0.662,-1.46,-1.632,1.074,0.356,0.005,B,1.63,,0.03,,,,,25,60
"""


def catalogue(tmp_path, content):
    (tmp_path / "lenses.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_lenses(tmp_path / "lenses.csv")


def test_a_catalogue_has_a_lens_in_each_row(tmp_path):
    one, two = catalogue(tmp_path, CATALOGUE)
    assert (one.images, one.shear) == (load_lens("RXJ1131").images, (0.06, 0.28))
    assert one.photometry.model_dump(exclude_none=True) == {
        "reference": "B",
        "values": {"A": 1.63, "C": 1.19},
        "sd": {"A": 0.03, "C": {"minus": 0.12, "plus": 0.03}},
    }
    assert (two.z_source, two.shear, two.photometry.labels) == (1.66, None, ["B", "A"])
    assert one.einstein_radius == pytest.approx(1.595, rel=0.05)


@pytest.mark.parametrize(
    "saved",
    [
        CATALOGUE.replace(",", ";").replace(".", ","),
        CATALOGUE.replace(",", "\t").encode("utf-16"),
        CATALOGUE.replace("\n", "\r"),
        ("Our quads, März 2027\n\n" + CATALOGUE.replace("\n", "\r\n,,,\r\n")).encode("cp1252"),
        "\ufeff" + CATALOGUE.replace("z_lens", "Z Lens").replace("name", "NAME").replace(",B,", ", b ,"),
        CATALOGUE.replace("-", "−").replace("\n", ",\n"),
    ],
    ids=["semicolons", "utf-16 tabs", "cr", "title and gaps", "case", "minus signs"],
)
def test_a_catalogue_as_people_save_it(tmp_path, saved):
    assert catalogue(tmp_path, saved) == catalogue(tmp_path, CATALOGUE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("z_source", "z_src", "unknown column 'z_src'. Did you mean z_source"),
        ("0.4,1.66", "0.4,NaN", "line 3: z_source: 'NaN' is not a finite number"),
        ("0.4,1.66", "0.4,0.2", "line 3: z_source: 0.2 is not behind the lens"),
        ("0.4,1.66", '0.4,"1,660"', "line 3: z_source: the comma"),
        ("0.4,1.66", "0.4,1,66", "line 3: has more cells"),
        ("1.074,0.356,0.005,B,1.63,,", ",,0.005,B,1.63,,", "line 3: x_d: is empty"),
        ("x_D,y_D", "notes,tags", "four images, and has 3"),
    ],
)
def test_a_wrong_catalogue_names_the_line_field_and_cause(tmp_path, old, new, message):
    with pytest.raises(QuadpkError, match=f"lenses.csv: .*{message}"):
        catalogue(tmp_path, CATALOGUE.replace(old, new))


def test_options_override_the_run_file_and_its_preset(tmp_path):
    text = """
        preset = "paper"
        lenses = ["B1422", "mine.toml"]
        [simulate]
        realizations = 5
        seed = 3
        proposal = "focused"
    """
    (tmp_path / "run.toml").write_text(text)
    settings = load_run(tmp_path / "run.toml", {"simulate": {"realizations": 9, "seed": None}})
    assert settings.lenses == ["B1422", str(tmp_path / "mine.toml")]
    simulate = settings.simulate
    assert (simulate.realizations, simulate.seed, simulate.proposal, simulate.concentration_law) == (
        9,
        3,
        "focused",
        "paper",
    )
    assert settings.train.emulator == "kde"
    assert load_run(tmp_path / "run.toml", {"preset": "default"}).simulate.concentration_law == "default"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[simulate.fixed]\nbeta = [1, 2]", "simulate.fixed.beta: .*valid number"),
        ("[infer.priors]\nn_s = [0.5, 1, 1.5]", "infer.priors.n_s.range: .*at most 2"),
        ("[infer.priors]\nn_s = [1, 1]", "no width"),
        ("[infer]\npivot = 2", "give n_s, a_run and b_run"),
        ("[infer.priors]\nb_run = { fixed = [0, 1] }", "infer.priors.b_run.fixed: .*valid number"),
        ("[infer.priors]\nn_s = { mean = 1 }", "infer.priors.n_s: give"),
        ("[infer.priors]\nn_s = { mean = 5, sd = 0.1 }", "n_s: nearly all of it lies outside"),
        ("[infer.priors]\nns = [0, 1]", "Did you mean n_s"),
        ("[infer.priors]\nslope_offset = [-2, 1]", "slope_offset: must lie within -1 to 1"),
        ("[infer.priors]\nsigma_sub = 0.6", "sigma_sub: must lie within 0 to 0.5"),
        ("[train.priors]\ngamma = 2.0", "gamma: no row has exactly that value"),
        ("[simulate]\nrealisations = 10", "Did you mean realizations"),
        ("[simulate]\nrealizations = 1e12", "less than or equal to 1000000000"),
    ],
)
def test_a_wrong_run_file_is_not_half_read(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(QuadpkError, match=f"run.toml: .*{message}"):
        load_run(tmp_path / "run.toml")


SPACED = """\
name z_lens z_source x_A y_A x_B y_B x_C y_C x_D y_D position_sd source_fwhm_min_pc source_fwhm_max_pc \
relative_sd flux_A flux_B flux_C flux_D
Gap 0.31 1.72 0.9 -0.7 1.1 -0.2 -0.7 -0.6 -0.4 1.3 0.005 1 20 0.1 1 0.9      0.2
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPACED, "line 2: has 18 cells under 19 names"),
        (CATALOGUE.replace("1.63,,0.03", "1.63,0.03"), "line 3: has 21 cells under 22 names"),
        (CATALOGUE + CATALOGUE.splitlines()[1].replace("One", "Total"), "line 4: is a row of sums"),
        (CATALOGUE.replace("ratio_C", ""), "line 2: has a cell in a column with no name"),
    ],
    ids=["a gap among spaces", "a comma too few", "total", "unnamed"],
)
def test_an_ambiguous_catalogue_is_refused(tmp_path, text, message):
    with pytest.raises(QuadpkError, match=message):
        catalogue(tmp_path, text)


@pytest.mark.parametrize("huge", ["9" * 400, "9" * 5000, "0x" + "f" * 5000], ids=["long", "longer", "hex"])
def test_a_huge_integer_in_any_field_is_named(tmp_path, huge):
    run = "[simulate]\nseed = 1\nfixed = { beta = 1 }\nshard = [1, 2]\n[infer.priors]\nn_s = 1\na_run = [0, 1]\n"
    for text, load in ((HE0435, load_lens), (run, load_run)):
        for number in re.finditer(r"(?:(?<== )|(?<=\[))-?[\d.]+", text):
            (tmp_path / "mine.toml").write_text(text[: number.start()] + huge + text[number.end() :])
            with pytest.raises(QuadpkError, match=r"mine\.toml: "):
                load(tmp_path / "mine.toml")


@pytest.mark.parametrize("load", [load_lens, load_run])
@pytest.mark.parametrize(
    "text",
    ["a = " + "[" * 5000 + "]" * 5000, "[simulate" + ".fixed" * 900 + "]\nb = 1"],
    ids=["lists", "tables"],
)
def test_deep_nesting_is_named(tmp_path, load, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(QuadpkError, match=r"mine\.toml: "):
        load(tmp_path / "mine.toml")


@pytest.mark.parametrize("name", ["lenses.tsv", "lenses.CSV", "lens.toml", "lens"])
def test_a_run_files_lenses_are_found_beside_it(tmp_path, name):
    (tmp_path / name).write_text(CATALOGUE.replace(",", "\t") if "lenses" in name else HE0435)
    (tmp_path / "run.toml").write_text(f'lenses = ["{name}", "jwst/J0924"]')
    assert len(load_lenses(load_run(tmp_path / "run.toml").lenses)) == (3 if "lenses" in name else 2)
