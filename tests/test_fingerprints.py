"""Whatever changes an answer changes a fingerprint, or is refused. Every field of every record is tried."""

import re
import types
import typing
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from conftest import changed
from pydantic import ValidationError

import quadpk
from quadpk import Bank, Family, InferSettings, QuadpkError, SimulateSettings, load_lens
from quadpk.emulator.joint import check_combinable
from quadpk.files.records import Record
from quadpk.inference.sampled_model import SampledModel
from quadpk.models.stamps import stamp
from quadpk.physics import Origin, Physics
from quadpk.theory.settings import Theory

(EMULATOR,) = quadpk.shipped_emulators(["PG1115"])
BANK = Bank(Path("none"), EMULATOR.lens, EMULATOR.physics, EMULATOR.parameters)
COMMENTARY = {"full_name", "references", "notes", "same_as", "tags", "emission"}


def example_of(kind):
    """Any value of a field's type, for one that is unset. It need not be valid."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType, typing.Annotated):
        return example_of(arguments[0])
    if origin is typing.Literal:
        return arguments[-1]
    if origin in (list, tuple):
        return origin(example_of(argument) for argument in arguments)
    if origin is dict:
        return {"key": example_of(arguments[1])}
    if issubclass(kind, Record):
        return kind.model_construct(
            **{name: example_of(field.annotation) for name, field in kind.model_fields.items()}
        )
    return {str: "word", int: 3, float: 0.123}[kind]


def variations(value, kind=None, path=()):
    """`value` with one thing in it changed, for each thing in it, and the path to that thing."""
    if isinstance(value, Record):
        for name, field in type(value).model_fields.items():
            for where, other in variations(getattr(value, name), field.annotation, (*path, name)):
                yield where, value.model_copy(update={name: other})
    elif value is None or value in ([], {}):
        yield path, (example := example_of(kind))
        yield from variations(example, kind, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from (
                (where, value | {key: other}) for where, other in variations(item, None, (*path, key))
            )
    elif isinstance(value, list | tuple):
        for i, item in enumerate(value):
            for where, other in variations(item, None, (*path, i)):
                yield where, type(value)([*value[:i], other, *value[i + 1 :]])
    elif isinstance(value, str):
        choices = typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else (value + "x",)
        yield from ((path, other) for other in choices if other != value)
    else:
        yield path, value + 1 if isinstance(value, int) else 0.9 * value + 1e-3


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize("name", ["jwst/J0248", "RXJ1131", "PSJ1606"])
def test_every_field_of_a_lens(name):
    lens, seen = load_lens(name), set()
    bank, emulator = replace(BANK, lens=lens), replace(EMULATOR, lens=lens)
    for path, other in variations(lens):
        if path[0] == "paper":  # the galaxy that uses it records what it stands for
            assert (
                other.under("gilman2022").simulated_differences(lens.under("gilman2022")) or not lens.paper
            ), path
        is_simulated = path[0] not in ("photometry", "paper") and not COMMENTARY & set(path)
        assert (replace(bank, lens=other).fingerprint != bank.fingerprint) == is_simulated, path
        assert bool(lens.simulated_differences(other)) == is_simulated, path
        assert replace(emulator, lens=other).fingerprint != emulator.fingerprint, path
        seen.add(path[0])
    assert seen == set(quadpk.Lens.model_fields)


def test_every_field_of_the_physics():
    other_lens, seen = replace(EMULATOR, lens=changed("PG1115", name="Other")), set()
    for physics in (Physics(), Physics(theory=Theory(), imported=Origin(program="a", digest="b", tried=5))):
        for path, other in variations(physics):
            assert replace(BANK, physics=other).fingerprint != replace(BANK, physics=physics).fingerprint, (
                path
            )
            pair = [replace(EMULATOR, physics=physics), replace(other_lens, physics=other)]
            assert pair[0].fingerprint != replace(EMULATOR, physics=other).fingerprint, path
            if path[0] in ("seed", "proposal", "far_halos", "imported"):
                check_combinable(pair)
            else:
                with pytest.raises(QuadpkError, match=f"different `{path[0]}`"):
                    quadpk.JointLikelihood(pair)
            seen.add(path[0])
    assert seen == set(Physics.model_fields)


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_every_field_of_an_emulator_and_of_a_bank():
    def others(value):
        if isinstance(value, type(EMULATOR.fit)):
            leaves, tree = jax.tree.flatten(value)
            return [tree.unflatten([x + (i == j) for j, x in enumerate(leaves)]) for i in range(len(leaves))]
        reordered = [dict(reversed(value.items()))] if isinstance(value, dict) else []
        return reordered + [other for _, other in variations(value)]

    for record, skipped in ((EMULATOR, {"lens", "physics"}), (BANK, {"lens", "physics", "folder"})):
        for field in (field for field in dataclass_fields(record) if field.name not in skipped):
            fingerprints = {
                replace(record, **{field.name: x}).fingerprint for x in others(getattr(record, field.name))
            }
            assert fingerprints
            assert record.fingerprint not in fingerprints, field.name


def test_emulators_of_two_simulators_are_not_joined():
    older = replace(EMULATOR, lens=changed("PG1115", name="Other"), simulator_version=0)
    with pytest.raises(QuadpkError, match="versions 0 and 1 of the simulator"):
        quadpk.JointLikelihood([EMULATOR, older])
    with pytest.raises(QuadpkError, match="another simulator made its bank"):
        quadpk.calibrate([older])


def answers(model):
    """All that NUTS and the integrals see of a model."""
    values = model.values(np.random.default_rng(0).random((8, len(model.sampled))))
    return np.concatenate([*values.values(), model.halos_at_points(values)[0].ravel()]).tolist()


OTHER_SETTINGS = {"model": "broken-power-law", "pivot": 0.5, "k_max": 2e3}
SAMPLERS_OWN = {"chains", "warmup", "draws", "seed"}


@pytest.mark.parametrize(
    ("model", "halo_model"),
    [
        (name, "q_s")
        for name in ("running", "bump", "band-powers", "halos-free", "halos-coupled", "halos-lcdm")
    ]
    + [("wdm", "wdm"), ("halos-free", "wdm"), ("bump", "bump"), ("running", "running")],
)
def test_every_setting_of_an_inference_changes_it_or_is_refused(model, halo_model):
    physics = SimulateSettings(halo_model=halo_model).physics

    def checked(**settings):
        return SampledModel.checked(
            InferSettings(**{"model": model} | settings), physics, physics.halos().parameters
        )

    usual = checked()
    first = usual.sampled[-1]
    others = OTHER_SETTINGS | {"priors": {first: np.mean(usual.priors[first].bounds)}}
    for name, field in InferSettings.model_fields.items():
        value = others.get(name) or next(variations(field.default, field.annotation))[1]
        try:
            other = checked(**{name: value})
        except QuadpkError as refusal:
            assert re.search(f"{name}|q_s cannot describe", str(refusal))
        else:
            assert other.fingerprint != usual.fingerprint, name
            assert name in SAMPLERS_OWN or answers(other) != answers(usual), name


@pytest.mark.parametrize("halo_model", ["q_s", "wdm", "bump", "running"])
def test_every_setting_of_a_simulation_changes_its_rows_or_is_refused(halo_model):
    from quadpk.simulate.simulator import Simulator

    def drawn(**settings):
        physics = SimulateSettings(halo_model=halo_model, **settings).physics
        simulator = Simulator(load_lens("WGD2038"), physics)
        columns, draws = simulator.priors.draw(range(4))
        return physics, [draws.tobytes(), *(table.tobytes() for table in simulator.model.tables(columns))]

    changes = [{"theory": other} for _, other in variations(Theory()) if other.pivot == 1]
    changes += [{"theory": {"pivot": 0.5}}, {"fixed": {"gamma": 2.0}}, {"seed": 1}, {"preset": "paper"}]
    changes += [{"proposal": name} for name in ("focused", "deep", "other")]
    changes += [{"concentration_law": "paper"}, {"position_tolerance": "paper"}]
    changes += [{"galaxy": "gilman2022"}, {"subhalos": "gilman2022"}, {"far_halos": "each"}]
    where_and_how_many = {"realizations", "effective_rows", "workers", "scheduler", "shard"}
    assert {*where_and_how_many, "halo_model"}.union(*changes) == set(SimulateSettings.model_fields)
    usual_physics, usual = drawn()
    assert usual_physics.proposal == ("lean" if halo_model == "q_s" else "uniform")
    for change in changes:
        try:
            physics, rows = drawn(**change)
        except ValidationError as refusal:
            assert re.search("changes nothing|is drawn by", str(refusal)), change
        else:
            assert physics != usual_physics, change
            assert rows != usual, change


def test_the_order_of_values_under_a_covariance_is_part_of_the_photometry():
    def lens(order, variances):
        values = {label: {"A": 1.0, "B": 0.5}[label] for label in order}
        return changed(
            "HE0435",
            photometry={"reference": "C", "values": values, "covariance": np.diag(variances).tolist()},
        )

    assert lens("AB", [1e-2, 1e-4]) == lens("BA", [1e-4, 1e-2]) != lens("BA", [1e-2, 1e-4])


def tilt(log_ratio=lambda v, k: v["a"] * np.log1p(k / 5) + 0 * v["b"], **fields):
    return Family("mine", {"a": (-0.3, 0.3), "b": (-0.3, 0.3)}, log_ratio, **fields)


def test_every_field_of_a_family():
    def fingerprint(family):
        return SampledModel(InferSettings(model=family)).fingerprint

    usual = tilt(expected={"b": lambda v: 0.2 + 0 * v["a"]})
    others = {
        "name": "other",
        "parameters": {"a": (-0.3, 0.3), "b": (-0.3, 0.31)},
        "log_ratio": lambda v, k: 1.01 * usual.log_ratio(v, k),
        "expected": {"b": lambda v: -0.2 + 0 * v["a"]},
        "labels": {"a": "A"},
        "q_s_ranges": {"a": (0, 0.1)},
    }
    assert {*others, "lcdm", "settings"} == {
        field.name for field in dataclass_fields(Family)
    }  # neither is sampled
    for name, value in others.items():
        assert fingerprint(replace(usual, **{name: value})) != fingerprint(usual), name
    assert stamp(usual) == stamp(tilt())  # a prior needs no new banks


@pytest.mark.parametrize(
    "change",
    [
        lambda v, k: 0.5 * (k > 6000),
        lambda v, k: 0.5 * (v["a"] > 0.29),
        lambda v, k: 0.5 * (abs(k - 30) < 0.35),
    ],
    ids=["high k", "a corner", "a narrow line"],
)
def test_a_small_change_to_a_family_changes_its_stamp(change):
    assert stamp(tilt(lambda v, k: tilt().log_ratio(v, k) + change(v, k))) != stamp(tilt())
