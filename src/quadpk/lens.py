"""One lens's measurements and priors. Angles are in arcsec, about the lens galaxy."""

from itertools import combinations, pairwise
from math import dist
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from .records import Range, Record

MAX_SATELLITES = 4
MAX_OFFSET_ARCSEC = 30.0
MIN_SEPARATION_ARCSEC = 0.01
MIN_REDSHIFT_GAP = 0.02
MAX_SOURCE_REDSHIFT = 10.0

Angle = Annotated[float, Field(ge=-MAX_OFFSET_ARCSEC, le=MAX_OFFSET_ARCSEC)]
LensRedshift = Annotated[float, Field(ge=MIN_REDSHIFT_GAP, le=4)]


def _within(bounds: tuple[float, float], low: float, high: float) -> tuple[float, float]:
    if bounds[0] < low or bounds[1] > high:
        raise ValueError(f"must lie between {low} and {high}, but is {list(bounds)}")
    return bounds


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
    relative_sd: dict[str, PositiveFloat] | None = None
    covariance: list[list[float]] | None = None  # in the order of `values`

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [self.sd, self.relative_sd, self.covariance].count(None) != 2:
            raise ValueError("give exactly one of sd, relative_sd and covariance")
        if self.reference in self.values:
            raise ValueError(f"values are ratios to {self.reference}, so they must leave it out")
        if len(self.labels) < 2:
            raise ValueError("values must give at least two fluxes or one ratio")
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

    @property
    def labels(self) -> list[str]:
        """The images used. Ratios are taken to the first."""
        return list(self.values) if self.reference is None else [self.reference, *self.values]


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
    """A singular isothermal sphere. One behind the lens is given at its lensing-corrected position."""

    x: Angle
    y: Angle
    position_sd: Annotated[float, Field(ge=0, le=1)]
    theta_e: Annotated[float, Field(ge=0, le=MAX_OFFSET_ARCSEC)]
    theta_e_sd: Annotated[float, Field(gt=0, le=1)]
    z: Annotated[float, Field(ge=MIN_REDSHIFT_GAP)] | None = None  # None: the lens's own, as drawn
    position: Literal["lensing-corrected"] | None = None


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


class Lens(Record):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_+.-]{0,63}$")]  # it names a folder
    full_name: str = ""
    references: dict[str, str] = Field(default_factory=dict)
    notes: str = ""
    z_lens: LensRedshift | None = None
    z_lens_distribution: RedshiftDistribution | None = None
    z_source: Annotated[float, Field(le=MAX_SOURCE_REDSHIFT)]
    einstein_radius: Annotated[float, Field(ge=0.1, le=5)]  # sizes the cone of halos
    log10_host_mass: Normal
    shear: Range
    source: Source
    images: Annotated[list[Image], Field(min_length=4, max_length=4)]
    photometry: Photometry
    satellites: Annotated[list[Satellite], Field(max_length=MAX_SATELLITES)] = Field(default_factory=list)

    @field_validator("shear")
    @classmethod
    def _subcritical(cls, bounds: tuple[float, float]) -> tuple[float, float]:
        return _within(bounds, 0, 0.8)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.z_lens is None) == (self.z_lens_distribution is None):
            raise ValueError("give exactly one of z_lens and z_lens_distribution")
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
                    'Give its true x and y, with position = "lensing-corrected"'
                )
        return self

    @property
    def labels(self) -> list[str]:
        return [image.label for image in self.images]

    @property
    def z_lens_range(self) -> tuple[float, float]:
        z: Any = [self.z_lens] if self.z_lens_distribution is None else self.z_lens_distribution.z
        return z[0], z[-1]

    def fields(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def simulated_part(self) -> dict[str, Any]:
        """All that a bank depends on. New photometry needs no new simulations."""
        commentary: Any = {"full_name": True, "references": True, "notes": True, "source": {"emission"}}
        return self.model_dump(mode="json", exclude={"photometry": True, **commentary}, exclude_defaults=True)
