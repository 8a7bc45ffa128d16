"""Matching what is to be inferred to the emulators at hand."""

from quadpk.arrays import Bounds
from quadpk.errors import QuadpkError
from quadpk.models.choices import UNIFORM_PRIORS, family_of, needs_own_banks
from quadpk.models.q_s import Q_S, Q_S_BOX
from quadpk.models.spaces import Space, own_space, q_s_space, refuse_names_of_q_s, uniform_space
from quadpk.models.stamps import is_same_model, is_users, stamp
from quadpk.physics import Physics
from quadpk.settings import InferSettings, usual_halo_theory


def matched(settings: InferSettings, physics: Physics, box: Bounds) -> tuple[InferSettings, Space]:
    """Fill in what the emulators decide, and refuse what they cannot answer."""
    if settings.model == UNIFORM_PRIORS:
        settings = _with_banks_theory(settings, physics)
        return settings, uniform_space(UNIFORM_PRIORS, physics.known_halos(), box)
    if physics.halo_model == Q_S:
        if "halo_theory" not in settings.model_fields_set:
            settings = settings.changed(halo_theory=usual_halo_theory(physics.subhalos))
        return settings, _through_q_s(settings, physics, box)
    if "model" not in settings.model_fields_set and not is_users(physics.halo_model):
        settings = settings.changed(model=physics.halo_model)
    if not is_same_model(name := stamp(settings.model), physics.halo_model):
        again = " Name it again with `--model FILE.py:NAME`." * is_users(physics.halo_model)
        raise QuadpkError(
            f"model: these emulators are of {physics.halo_model}, as it was simulated, not of {name}.{again}"
        )
    settings = _with_banks_theory(settings, physics)
    if (model := physics.known_halos(settings.model, settings.theory)) is None:
        raise QuadpkError(
            f"model: these emulators are of {physics.halo_model}, which this quadpk does not have."
        )
    return settings, own_space(model, box, settings.priors)


def _through_q_s(settings: InferSettings, physics: Physics, box: Bounds) -> Space:
    name = settings.model if isinstance(settings.model, str) else "FILE.py:NAME"
    if needs_own_banks(settings.model):
        raise QuadpkError(
            f"model: {name} needs emulators of its own. Make them with `quadpk run --halo-model {name}`."
        )
    if list(box) != list(Q_S_BOX):
        raise QuadpkError(
            f"model: {name} needs banks that vary all of q_s, and these vary {', '.join(box)}. "
            f"`--model {UNIFORM_PRIORS}` samples those."
        )
    if family := family_of(settings.model):
        refuse_names_of_q_s(family)
    return q_s_space(settings.model, settings.theory, settings.priors, physics.subhalos)


def _with_banks_theory(settings: InferSettings, physics: Physics) -> InferSettings:
    if physics.theory is None:
        return settings
    for field, simulated in physics.theory:
        if field in settings.model_fields_set and getattr(settings, field) != simulated:
            raise QuadpkError(
                f"{field}: on the direct route it is part of the banks, which have {simulated}."
            )
    return settings.changed(**dict(physics.theory))
