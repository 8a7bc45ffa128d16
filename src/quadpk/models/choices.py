"""Finding a model from its name, or in a user's file."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from quadpk.errors import QuadpkError, suggestion, users_code
from quadpk.theory.families import Family, shipped_families
from quadpk.theory.settings import Theory

from .direct import spectrum_halos
from .halo_model import HaloModel, Subhalos
from .q_s import Q_S, ConcentrationLaw, power_law_halos
from .stamps import Choice, stamp
from .warm import WARM, warm_halos

UNIFORM_PRIORS = "halos-free"  # on whatever the emulators vary
Q_S_MODES = (UNIFORM_PRIORS, "halos-coupled", "halos-lcdm")
_HALO_MODELS: dict[str, Callable[[Theory, ConcentrationLaw, Subhalos], HaloModel]] = {
    Q_S: lambda _, law, subhalos: power_law_halos(law, subhalos),
    WARM: lambda theory, _, subhalos: warm_halos(theory, subhalos),
}


def is_python_reference(text: object) -> bool:
    return isinstance(text, str) and ".py:" in text.lower()


def python_object(reference: str) -> Any:
    """What `FILE.py:NAME` names. The file is run."""
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise QuadpkError(f"{file}: No such file.")
    with users_code("running it", file):
        names = {key: value for key, value in runpy.run_path(file).items() if not key.startswith("__")}
    if name not in names:
        raise QuadpkError(f"{file}: defines no {name}. {suggestion(name, names)}")
    return names[name]


def as_choice(given: Any) -> Any:
    """With a file's model loaded, and a name in lower case."""
    if is_python_reference(given):
        return python_object(given)
    return given.strip().lower() if isinstance(given, str) else given


def _one_of(*names: str) -> PlainValidator:
    def checked(given: Any) -> Choice:
        choice, known = as_choice(given), [*names, *shipped_families()]
        if isinstance(choice, Family | HaloModel):
            choice.check()
        elif not (isinstance(choice, str) and choice in known):
            raise ValueError(
                f"{given!r:.60} is neither a model's name, a `Family` nor a `HaloModel`. "
                + suggestion(str(given), known)
            )
        return choice

    return PlainValidator(checked)


HaloModelChoice = Annotated[Choice, _one_of(*_HALO_MODELS), PlainSerializer(stamp)]
ModelChoice = Annotated[Choice, _one_of(*(_HALO_MODELS.keys() - {Q_S}), *Q_S_MODES), PlainSerializer(stamp)]


def family_of(choice: object, pivot_per_mpc: float = 1.0) -> Family | None:
    if isinstance(choice, str):
        return shipped_families(pivot_per_mpc).get(choice)
    return choice if isinstance(choice, Family) else None


def needs_own_banks(choice: object) -> bool:
    """A family or a prior on q_s can use q_s's. Another halo model cannot."""
    return isinstance(choice, HaloModel) or (
        isinstance(choice, str) and choice in _HALO_MODELS.keys() - {Q_S}
    )


def halo_model_of(
    choice: Choice, theory: Theory, law: ConcentrationLaw = "default", subhalos: Subhalos = "tidal"
) -> HaloModel | None:
    """None for a name that is no shipped model's, such as the stamp of a user's."""
    if isinstance(choice, HaloModel):
        return choice
    if family := family_of(choice, theory.pivot):
        return spectrum_halos(family, theory, subhalos)
    return _HALO_MODELS[choice](theory, law, subhalos) if choice in _HALO_MODELS else None


def shipped_labels() -> dict[str, str]:
    models = (halo_model_of(name, Theory()) for name in (*_HALO_MODELS, *shipped_families()))
    return {name: label for model in models if model for name, label in model.labels.items()}
