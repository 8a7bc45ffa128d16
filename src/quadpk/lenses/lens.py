"""One lens's measurements and priors. Angles are in arcsec, about the lens galaxy."""

import re
from collections.abc import Callable
from itertools import combinations, pairwise
from math import dist
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from quadpk.files.records import Range, Record
from quadpk.models.distributions import Prior

from .unknown_redshift import likely_redshifts

MAX_SATELLITES = 4
MAX_OFFSET_ARCSEC = 30.0
MIN_SEPARATION_ARCSEC = 0.01
MIN_REDSHIFT_GAP = 0.02
MAX_SOURCE_REDSHIFT = 10.0
SLOPE_LIMITS, AXIS_RATIO_LIMITS = (1.5, 2.7), (0.3, 0.999)
_USUAL_HOST = {"mean": 13.3, "sd": 0.3}

Galaxy = Literal["weighted", "gilman2022"]
Angle = Annotated[float, Field(ge=-MAX_OFFSET_ARCSEC, le=MAX_OFFSET_ARCSEC)]
LensRedshift = Annotated[float, Field(ge=MIN_REDSHIFT_GAP, le=4)]


def typical_radius(points: list[tuple[float, float]]) -> float:
    """Roughly the Einstein radius of four images: half the mean of their two widest separations."""
    return sum(sorted(dist(a, b) for a, b in combinations(points, 2))[-2:]) / 4


def _within(bounds: tuple[float, float], low: float, high: float) -> tuple[float, float]:
    if bounds[0] < low or bounds[1] > high:
        raise ValueError(f"must lie between {low} and {high}, but is {list(bounds)}")
    return bounds


Shear = Annotated[Range, AfterValidator(lambda bounds: _within(bounds, 0, 0.8))]


class Image(Record):
    label: Annotated[str, Field(min_length=1)]
    x: Angle
    y: Angle
    position_sd: Annotated[float, Field(gt=0, le=0.1)]


class TwoSided(Record):
    minus: PositiveFloat
    plus: PositiveFloat


class Photometry(Record):
    """Fluxes, or ratios to the `reference` image, by image label. An image that is left out is not used."""

    reference: str | None = None
    values: dict[str, PositiveFloat]
    sd: dict[str, PositiveFloat | TwoSided] | None = None
    relative_sd: dict[str, PositiveFloat] | None = None  # a fraction of the measured value
    covariance: list[list[float]] | None = None  # in the order of `values`

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [self.sd, self.relative_sd, self.covariance].count(None) != 2:
            raise ValueError("give exactly one of sd, relative_sd and covariance")
        if self.reference in self.values:
            raise ValueError(f"values are ratios to {self.reference}, so they must leave it out")
        if len(self.labels) < 2:
            raise ValueError("values must give at least two fluxes or one ratio")
        if max((self.relative_sd or {}).values(), default=0) >= 1:
            raise ValueError("relative_sd is a fraction, so 5% is 0.05")
        errors = self.sd if self.relative_sd is None else self.relative_sd
        if errors is not None and set(errors) != set(self.values):
            raise ValueError(f"there are values for {list(self.values)} but errors for {list(errors)}")
        if self.reference is None and any(isinstance(sd, TwoSided) for sd in (self.sd or {}).values()):
            raise ValueError("two-sided errors are for ratios: name a reference image")
        if self.covariance is not None:
            size = len(self.values)
            if [len(row) for row in self.covariance] != [size] * size:
                raise ValueError(f"covariance must be {size} × {size}, to match values")
            matrix = np.array(self.covariance)
            if not np.allclose(matrix, matrix.T, rtol=1e-4, atol=0) or np.linalg.eigvalsh(matrix)[0] <= 0:
                raise ValueError("covariance must be symmetric and positive definite")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _in_order_of_label(cls, fields: Any, validate: Callable[[Any], Self]) -> Self:
        """Mappings are equal in any order. So that equal records mean one thing, the covariance gets one order."""
        given = validate(fields)
        if given.covariance is None or list(given.values) == sorted(given.values):
            return given
        order = np.argsort(list(given.values))
        covariance = np.array(given.covariance)[np.ix_(order, order)].tolist()
        return validate(
            dict(given) | {"values": dict(sorted(given.values.items())), "covariance": covariance}
        )

    @property
    def labels(self) -> list[str]:
        """The images used, in an order that does not depend on the file's. Ratios are taken to the first."""
        return sorted(self.values) if self.reference is None else [self.reference, *sorted(self.values)]


class Normal(Record):
    mean: Annotated[float, Field(ge=11, le=15)]
    sd: Annotated[float, Field(ge=0, le=0.5)]


class RedshiftDistribution(Record):
    """A density that is linear between its points. It need not be normalised."""

    z: Annotated[list[LensRedshift], Field(min_length=2)]
    density: list[NonNegativeFloat]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.z) != len(self.density):
            raise ValueError(f"z has {len(self.z)} entries but density has {len(self.density)}")
        if any(a >= b for a, b in pairwise(self.z)):
            raise ValueError("z must increase")
        if not any(self.density):
            raise ValueError("density is zero everywhere")
        return self


class Satellite(Record):
    """A singular isothermal sphere. One behind the lens is not where it is seen, so it names its `position`."""

    x: Angle
    y: Angle
    position_sd: Annotated[float, Field(ge=0, le=1)]
    theta_e: Annotated[float, Field(ge=0, le=MAX_OFFSET_ARCSEC)]
    theta_e_sd: Annotated[float, Field(gt=0, le=1)]
    z: Annotated[float, Field(ge=MIN_REDSHIFT_GAP)] | None = None  # None: the lens's own, as drawn
    position: Literal["observed", "lensing-corrected"] | None = None
    theta_e_below_zero: Literal["cut", "folded"] = "cut"


class Centre(Record):
    """The prior on where the galaxy is seen: normal about (x, y), and cut at the distance `within`."""

    x: Angle
    y: Angle
    sd: Annotated[float, Field(ge=0.005, le=1)] = 0.05
    within: PositiveFloat | None = None


class Start(Record):
    """A smooth model, in lenstronomy's conventions. Only its centre is used, and only if no other is given."""

    theta_e: PositiveFloat
    center_x: Angle
    center_y: Angle
    e1: Annotated[float, Field(ge=-0.5, le=0.5)]
    e2: Annotated[float, Field(ge=-0.5, le=0.5)]
    gamma1: Annotated[float, Field(ge=-0.5, le=0.5)]
    gamma2: Annotated[float, Field(ge=-0.5, le=0.5)]


class Macromodel(Record):
    """What is left out has the standard prior."""

    slope: Prior | None = None
    axis_ratio: Prior | None = None
    multipoles: Literal["aligned", "elliptical", "circular"] | None = None  # m = 4 alone, or m = 1, 3 and 4
    centre: Centre | None = None
    start: Start | None = None

    @field_validator("slope", "axis_ratio")
    @classmethod
    def _physical(cls, prior: Prior | None, info: Any) -> Prior | None:
        if prior is None:
            return None
        limits = SLOPE_LIMITS if info.field_name == "slope" else AXIS_RATIO_LIMITS
        if prior.range is None and prior.fixed is None:
            return Prior.model_validate(dict(prior) | {"range": limits})
        _within(prior.bounds, *limits)
        return prior


class GlobularClusters(Record):
    """Point masses on the lens's plane, within `radius` of each image."""

    log10_surface_density: Annotated[float, Field(ge=0, le=7.5)] = 5.6  # M☉/kpc²
    log10_mass: Annotated[float, Field(ge=4, le=7)] = 5.3
    log10_mass_sd: Annotated[float, Field(ge=0, le=1)] = 0.6
    radius: Annotated[float, Field(ge=0, le=0.5)] = 0.2  # 0: there are none


class SecondComponent(Record):
    """Another Gaussian, offset towards +y."""

    offset_pc: Range
    size_ratio: Range
    peak_brightness_ratio: Range

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        (
            _within(self.offset_pc, 0, 500),
            _within(self.size_ratio, 0.01, 1),
            _within(self.peak_brightness_ratio, 0, 100),
        )
        return self


class Source(Record):
    emission: str = ""
    fwhm_pc: Range
    second_component: SecondComponent | None = None

    @field_validator("fwhm_pc")
    @classmethod
    def _resolvable(cls, bounds: tuple[float, float]) -> tuple[float, float]:
        return _within(bounds, 0.1, 500)


class PaperPriors(Record):
    """What stands for the lens's own `shear`, `macromodel` and redshift under the galaxy of Gilman et al. 2022."""

    shear: Shear
    z_lens_distribution: RedshiftDistribution | None = None


class Lens(Record):
    name: str
    full_name: str = ""
    references: dict[str, str] = Field(default_factory=dict)
    notes: str = ""
    same_as: str = ""  # another name for this object; a run may hold it only once
    tags: list[str] = Field(default_factory=list)  # for leaving groups of lenses out
    z_lens: LensRedshift | None = None
    z_lens_distribution: RedshiftDistribution | None = None
    z_source: Annotated[float, Field(le=MAX_SOURCE_REDSHIFT)]
    einstein_radius: Annotated[float, Field(ge=0.1, le=5)]  # sizes the cone of halos
    log10_host_mass: Normal
    shear: Shear | None = None
    macromodel: Macromodel = Field(default_factory=Macromodel)
    globular_clusters: GlobularClusters | None = None
    paper: PaperPriors | None = None
    source: Source
    images: Annotated[list[Image], Field(min_length=4, max_length=4)]
    photometry: Photometry
    satellites: Annotated[list[Satellite], Field(max_length=MAX_SATELLITES)] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _usual_values(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        try:
            radius = typical_radius([(float(dict(i)["x"]), float(dict(i)["y"])) for i in fields["images"]])
        except (KeyError, TypeError, ValueError, OverflowError):  # the images' own check says what is wrong
            radius = 1.0
        if radius < 0.1 or radius > MAX_OFFSET_ARCSEC:
            unit = "degrees" if radius < 0.1 else "milliarcseconds or pixels"
            if len(fields["images"]) == 4:
                raise ValueError(
                    f"images: they span {2 * radius:.2g} arcsec. Are they in {unit}? Give arcsec"
                )
        usual_radius = round(radius, 3) if 0.1 <= radius <= MAX_OFFSET_ARCSEC else 1.0
        if isinstance(clusters := fields.get("globular_clusters"), bool):
            fields = fields | {"globular_clusters": {} if clusters else {"radius": 0}}
        return {"einstein_radius": usual_radius, "log10_host_mass": _USUAL_HOST, **fields}

    @field_validator("name")
    @classmethod
    def _fit_for_a_folder(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_+.-]{0,63}", name):
            raise ValueError(
                f"{name!r:.70} will name a folder, so use up to 64 plain letters, digits and _+.-, starting with "
                "a letter or digit. full_name takes any text"
            )
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.z_lens and self.z_lens_distribution:
            raise ValueError("give only one of z_lens and z_lens_distribution")
        if not (self.z_lens or self.z_lens_distribution or self.z_source >= 0.2):
            raise ValueError(
                f"z_source: {self.z_source} is too near to guess the lens's redshift. Give z_lens"
            )
        nearest, farthest = self.z_lens_range
        if self.z_source < farthest + MIN_REDSHIFT_GAP:
            raise ValueError(f"z_source: {self.z_source} is not behind the lens, which reaches {farthest}")
        for first, second in combinations(self.images, 2):
            if first.label == second.label:
                raise ValueError(f"images: two are labelled {first.label}")
            if dist((first.x, first.y), (second.x, second.y)) < MIN_SEPARATION_ARCSEC:
                raise ValueError(f"images: {first.label} and {second.label} coincide. Are they in arcsec?")
        if unknown := set(self.photometry.labels) - set(self.labels):
            raise ValueError(f"photometry: no image is labelled {min(unknown)}; they are {self.labels}")
        for number, satellite in enumerate(self.satellites, 1):
            if satellite.z is not None and satellite.z >= self.z_source:
                raise ValueError(f"satellites[{number}].z: {satellite.z} is not in front of the source")
            if satellite.z is not None and satellite.z > nearest and satellite.position is None:
                raise ValueError(
                    f"satellites[{number}]: it is behind the lens, so it does not lie where it is seen. "
                    'Say which x and y are: position = "observed" or "lensing-corrected"'
                )
        return self

    @property
    def labels(self) -> list[str]:
        return [image.label for image in self.images]

    @property
    def image_order(self) -> list[int]:
        """The images by label. All work is done in this order, so the file's own changes nothing."""
        return sorted(range(4), key=self.labels.__getitem__)

    @property
    def typical_radius(self) -> float:
        return typical_radius([(image.x, image.y) for image in self.images])

    @property
    def centre(self) -> Centre:
        start = self.macromodel.start
        return self.macromodel.centre or Centre(
            x=start.center_x if start else 0, y=start.center_y if start else 0
        )

    @property
    def redshifts(self) -> RedshiftDistribution | None:
        """What the lens's redshift is drawn from, if it is not known."""
        if self.z_lens or self.z_lens_distribution:
            return self.z_lens_distribution
        z, density = likely_redshifts(self.typical_radius, self.z_source)
        return RedshiftDistribution(z=z.tolist(), density=density.tolist())

    @property
    def z_lens_range(self) -> tuple[float, float]:
        z: Any = redshifts.z if (redshifts := self.redshifts) else [self.z_lens]
        return z[0], z[-1]

    def under(self, galaxy: Galaxy) -> "Lens":
        """As that galaxy simulates it, and as its banks record it."""
        if galaxy == "weighted" or not self.paper:
            return self
        changes: dict[str, Any] = {"shear": self.paper.shear, "macromodel": Macromodel(), "paper": None}
        if redshifts := self.paper.z_lens_distribution:
            changes |= {"z_lens": None, "z_lens_distribution": redshifts}
        return self.model_copy(update=changes)

    def fields(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def simulated_part(self) -> dict[str, Any]:
        """All that a bank depends on. New photometry needs no new simulations."""
        commentary: Any = dict.fromkeys(
            ("photometry", "full_name", "references", "notes", "same_as", "tags", "paper"), True
        )
        return self.model_dump(
            mode="json", exclude=commentary | {"source": {"emission"}}, exclude_defaults=True
        )

    def simulated_differences(self, other: "Lens") -> list[tuple[str, Any, Any]]:
        """Each field of that part in which they differ, with this lens's value and the other's."""
        ours, theirs = self.simulated_part(), other.simulated_part()
        found = [(name, ours.get(name), theirs.get(name)) for name in sorted(ours.keys() | theirs.keys())]
        return [(name, one, another) for name, one, another in found if one != another]
