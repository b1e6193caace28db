"""The base of every table that users write in TOML, and the wording of their mistakes."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from exploration.errors import UserError, suggestion

MAX_TOML_BYTES = 16 * 2**20


def check_name(name: str) -> str:
    """Names end up in paths, URLs and MLflow's registry, so they are kept plain."""
    if not (len(name) <= 60 and name.isascii() and name[:1].isalnum()) or any(
        not (letter.isalnum() or letter in "-_.") for letter in name
    ):
        raise UserError(
            f"{name[:70]!r} is not a valid name: use up to 60 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit"
        )
    return name


Name = Annotated[str, AfterValidator(check_name)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key, value in values.items():
                field = cls.model_fields.get(key)
                if field is None and cls.model_config["extra"] == "forbid":
                    raise ValueError(f"unknown key {key!r}. {suggestion(str(key), cls.model_fields)}")
                if field and field.annotation in (int, float) and isinstance(value, bool):
                    raise ValueError(f"{key} should be a number, not {str(value).lower()}")
        return values

    @classmethod
    def parse(cls, values: Any, source: str = "The spec") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError(f"{source} is not valid: {explain(error)}") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_toml(path), str(path))


def explain(error: ValidationError) -> str:
    problems = [problem for problem in error.errors() if problem["type"] != "default_factory_not_called"]
    return "; ".join(map(_explain, problems[:5]))


def _explain(problem: ErrorDetails) -> str:
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        return f"{place} is required"
    if problem["type"] != "value_error":
        message = f"{message[0].lower()}{message[1:]}, got {problem['input']!r:.70}"
    return f"{place}: {message}" if place else message


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    return parse_toml(content, str(path))


def parse_toml(content: bytes, source: str) -> dict[str, Any]:
    if len(content) > MAX_TOML_BYTES:
        raise UserError(f"{source} is larger than the limit of {MAX_TOML_BYTES >> 20} MB.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{source} is not valid TOML in UTF-8: {error}") from None
