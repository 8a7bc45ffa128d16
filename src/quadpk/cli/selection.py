"""What a later stage works on. A run file also describes the earlier stages, so it must agree with what they made."""

from pathlib import Path
from typing import TYPE_CHECKING

import quadpk
from quadpk.errors import QuadpkError
from quadpk.files.records import Record
from quadpk.inference.matching import matched
from quadpk.lenses.catalogue import LensSource, load_lenses
from quadpk.lenses.selection import is_bare_name
from quadpk.physics import SAMPLING_CHOICES, Physics
from quadpk.settings import PAPER_PHYSICS, RunSettings

if TYPE_CHECKING:
    from quadpk.emulator.likelihood import Emulator


def chosen_lenses(settings: RunSettings, subset: list[str] | None) -> list[LensSource]:
    """As the settings describe them, where they do. None means all that there are."""
    is_described = settings.lenses or "sample" in settings.model_fields_set
    described = load_lenses(settings.lenses, settings.sample) if is_described else []
    by_name = {lens.name.lower(): lens for lens in described}
    return [by_name.get(x.lower(), x) if is_bare_name(x) else x for x in subset or ()] or list(described)


def chosen_emulators(
    folder: Path | None, settings: RunSettings, subset: list[str] | None
) -> list["Emulator"]:
    lenses = chosen_lenses(settings, subset)
    if folder is None:
        emulators = quadpk.shipped_emulators(lenses, settings.sample, settings.preset, settings.without)
    else:
        emulators = quadpk.load_emulators(folder, lenses, settings.without)
    matched(settings.infer, emulators[0].physics, emulators[0].parameters)  # its refusal says more
    for emulator in emulators:
        name, check = emulator.lens.name, emulator.validation
        origin = f"{folder}: {name}" if folder else f"The shipped emulator of {name}"
        refuse_other_banks(origin, settings, emulator.physics, check.rows if check else 0)
        for field, wanted in settings.train.given_fields.items():
            if (made := getattr(emulator.training, field)) != wanted and (field != "seed" or wanted):
                _refuse(origin, f"train.{field}", _shown(made), _shown(wanted))
        target = settings.simulate.effective_rows
        if check and target and check.could_be_annealed_to(target) and emulator.training.takes_annealing:
            _refuse(origin, "simulate.effective_rows", f"{check.effective_rows:.0f}", target)
    return emulators


def refuse_other_banks(origin: str, settings: RunSettings, made: Physics, rows: int) -> None:
    """A seed or a proposal at its default asks for nothing, since any other gives the same likelihood."""
    simulate, wanted = settings.simulate, settings.simulate.physics
    given = simulate.model_fields_set - {
        name for name in SAMPLING_CHOICES if getattr(wanted, name) == getattr(Physics(), name)
    }
    if "preset" in settings.model_fields_set:
        given |= PAPER_PHYSICS.keys()
    if simulate.theory and made.theory:  # what it leaves unsaid is the banks'
        wanted = wanted.model_copy(
            update={"theory": made.theory.model_copy(update=simulate.theory.given_fields)}
        )
    for field in sorted(given.intersection(wanted.differences(made))):
        _refuse(origin, f"simulate.{field}", _shown(getattr(made, field)), _shown(getattr(wanted, field)))
    if rows < (simulate.realizations or 0):
        _refuse(origin, "simulate.realizations", rows, simulate.realizations)


def _shown(value: object) -> object:
    return value.model_dump(exclude_none=True) if isinstance(value, Record) else value


def _refuse(origin: str, field: str, made: object, wanted: object) -> None:
    raise QuadpkError(
        f"{origin} was made with {field} = {made}, not {wanted}, and this command cannot change that. "
        "Leave the setting out, or apply it with `quadpk run`."
    )
