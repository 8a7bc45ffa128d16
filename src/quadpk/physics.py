"""All that decides a bank's rows, beside its lens."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from .errors import QuadpkError
from .files.records import Record
from .lenses.lens import Galaxy
from .models.choices import halo_model_of
from .models.halo_model import HaloModel, Subhalos
from .models.q_s import Q_S, ConcentrationLaw
from .models.stamps import Choice, is_same_model, is_users, stamp
from .models.warm import WARM
from .theory.settings import Theory

Seed = Annotated[int, Field(ge=0, lt=2**32)]
FarHalos = Literal["each", "merged"]
PositionTolerance = Literal["default", "paper"]
# These choose which realizations a bank holds, and leave its likelihood as it is.
SAMPLING_CHOICES = frozenset({"seed", "proposal", "far_halos", "imported"})
_FIRST_THEORY = {"halo_theory": "gilman2022"}


class Origin(Record):
    """Of a bank that another program made."""

    program: str
    digest: str
    tried: int | None = None  # realizations drawn, if only those near the data were kept


class Physics(Record):
    """The defaults here are format 1's, and may never change: stored files leave them out.

    `SimulateSettings` has the defaults that users get.
    """

    seed: Seed = 0
    fixed: dict[str, float] = Field(default_factory=dict)
    galaxy: Galaxy = "gilman2022"
    subhalos: Subhalos = "gilman2022"
    concentration_law: ConcentrationLaw = "default"
    position_tolerance: PositionTolerance = "default"
    proposal: str = "focused"
    far_halos: FarHalos = "each"
    theory: Theory | None = None  # for a halo model that is a family of spectra
    halo_model: str = Q_S  # its stamp
    imported: Origin | None = None

    @field_validator("theory", mode="before")
    @classmethod
    def _with_halo_theory(cls, stored: Any) -> Any:
        return _FIRST_THEORY | stored if isinstance(stored, dict) else stored

    @property
    def key(self) -> dict[str, Any]:
        """What stored fingerprints are made of."""
        key = self.model_dump(mode="json", exclude_defaults=True)
        if self.theory:
            named = key["theory"] | {"halo_theory": self.theory.halo_theory}
            key["theory"] = {name: x for name, x in named.items() if _FIRST_THEORY.get(name) != x}
        return key

    def halos(self, given: Choice | None = None) -> HaloModel:
        """A model that does not ship with quadpk is not stored, and must be given again."""
        if self.imported:
            raise QuadpkError(
                f"This bank was made by {self.imported.program}, so quadpk cannot simulate its rows."
            )
        if (found := self.known_halos(given)) is None:
            kind = "family" if self.theory else "halo model"
            raise QuadpkError(f"This needs the {kind} {self.halo_model}, exactly as it was simulated.")
        return found

    def known_halos(self, given: Choice | None = None, theory: Theory | None = None) -> HaloModel | None:
        """`theory` serves where the bank has none of its own."""
        is_given = given and is_users(self.halo_model) and is_same_model(stamp(given), self.halo_model)
        choice = given if given and is_given else self.halo_model
        return halo_model_of(choice, self.theory or theory or Theory(), self.concentration_law, self.subhalos)

    def differences(self, other: "Physics") -> list[str]:
        """The names of the settings in which they differ, with the physical ones first."""
        names = {name for name, value in self if value != getattr(other, name)}
        if is_same_model(self.halo_model, other.halo_model):
            names -= {"halo_model"}
        if "proposal" in names and (self.theory or self.halo_model == WARM):
            names -= {
                "proposal"
            }  # format 1 recorded one for these models, which have always been drawn uniformly
        return sorted(names, key=lambda name: (name in SAMPLING_CHOICES, name))
