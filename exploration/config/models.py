"""Click models, each declared in a TOML file."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from exploration.config.bundled import bundled
from exploration.config.section import Section
from exploration.errors import UserError, suggestion

OTHER_COLUMNS = "*"


class Gate(Section):
    """How much worse than the champion a challenger may be and still be served."""

    log_loss: float = Field(0.001, ge=0)
    """Relative to the champion's, over all ads."""
    cold_log_loss: float = Field(0.005, ge=0)
    calibration: float = Field(0.03, ge=0)
    """How much further from 1 predicted over actual clicks may be."""
    cold_calibration: float = Field(0.1, ge=0)


class ModelSpec(Section):
    learner: Literal["lightgbm", "logistic", "counts"]
    """`counts` fits nothing: it serves the shrunk click rates as they are."""
    features: tuple[str, ...] = ("query", "advertiser", "vintage", "creative", "query_ad", OTHER_COLUMNS)
    """The levels whose EC and COEC the model sees. "*" is every further id or category column of a log."""
    id_numbers: bool = True
    """Whether `train` also uses the size of ids that are numbers, which often follows age or popularity."""
    half_life: float = Field(60, gt=0)
    """Days after which a click counts for half."""
    window: int = Field(7, ge=1, le=90)
    """Days of impressions that the learner is fitted to."""
    parameters: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """Passed to the learner."""
    gate: Gate = Gate()

    @field_validator("features")
    @classmethod
    def _some(cls, features: tuple[str, ...]) -> tuple[str, ...]:
        if not features:
            raise ValueError("name at least one level")
        return features


def bundled_models() -> list[str]:
    return sorted(path.stem for path in bundled("models").glob("*.toml"))


def read_model(name: str) -> ModelSpec:
    """A file in models/ by its name, or any file by its path."""
    if name.removesuffix(".toml") in bundled_models() and not Path(name).is_file():
        return ModelSpec.read(bundled("models") / f"{name.removesuffix('.toml')}.toml")
    if name.endswith(".toml") or "/" in name:
        return ModelSpec.read(Path(name).expanduser())
    raise UserError(f"There is no model {name!r}. {suggestion(name, bundled_models())}")


def model_label(name: str) -> str:
    return Path(name).name.removesuffix(".toml")
