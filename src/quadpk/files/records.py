"""The base of every record that users write, and the one place where their files are read."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, field_validator, model_validator

from quadpk.errors import QuadpkError, suggestion

MAX_FILE_BYTES = 1_000_000


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"a range is [low, high], but {bounds[0]} is above {bounds[1]}")
    return bounds


Range = Annotated[tuple[float, float], AfterValidator(_ordered)]


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        for key in fields if isinstance(fields, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(key, cls.model_fields)}")
        return fields

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_values(cls, value: Any) -> Any:
        parts = (
            value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else [value]
        )
        if any(isinstance(part, bool) for part in parts):
            raise ValueError("true or false stands where a number or a name should")
        return value

    @field_validator("*", mode="before")
    @classmethod
    def _no_huge_integers(cls, value: Any) -> Any:
        for keys in _huge_integers(value):
            raise ValueError(f"{'.'.join(keys)}: the number is too large".removeprefix(": "))
        return value

    @property
    def given_fields(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}

    @property
    def changed_fields(self) -> set[str]:
        """The names of those that are not at their defaults."""
        fields = type(self).model_fields
        return {name for name, value in self if value != fields[name].get_default(call_default_factory=True)}

    @classmethod
    def checked(cls, fields: Any, origin: object) -> Self:
        """Validate, naming `origin`, the field and the cause of each fault."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            faults = dict.fromkeys(_describe(origin, fault) for fault in error.errors())
            raise QuadpkError("\n".join(faults)) from None
        except RecursionError:
            raise QuadpkError(f"{origin}: its tables are nested too deeply.") from None


def _huge_integers(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Where they stand. TOML's have no limit, and one beyond a float's range can be neither converted nor printed."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _huge_integers(item, (*keys, str(key)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _huge_integers(item, keys)
    elif isinstance(value, int) and value.bit_length() > 1000:
        yield keys


def _describe(origin: object, fault: Any) -> str:
    field = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    cause = fault["msg"].removeprefix("Value error, ")
    if not isinstance(fault["input"], dict) and fault["type"] != "value_error":
        cause += f" (got {fault['input']!r:.60})"
    return f"{origin}: {field[1:]}: {cause}" if field else f"{origin}: {cause}"


def read_limited(path: Path, most_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as error:
        raise QuadpkError(f"{path}: {error.strerror}.") from None
    if len(content) > most_bytes:
        raise QuadpkError(f"{path}: is larger than the limit of {most_bytes:,} bytes.")
    return content


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if fields := tomllib.loads(
            read_limited(path, MAX_FILE_BYTES).decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        ):
            return fields
        raise QuadpkError(f"{path}: is empty.")
    except UnicodeDecodeError:
        raise QuadpkError(f"{path}: is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except RecursionError:
        raise QuadpkError(f"{path}: its brackets are nested too deeply.") from None
    except ValueError as error:
        raise QuadpkError(f"{path}: is not valid TOML: {error}.") from None
