"""The auction's settings."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from exploration.config.section import Section

MAX_SLOTS = 50
_WEIGHTS = (1.0, 0.6, 0.4, 0.15, 0.1)


class Auction(Section):
    aqf: float = Field(0.02, ge=0, le=1)
    """The quality filter: ads with a lower pCTR are dropped."""
    reserve: float = Field(0.01, ge=0)
    """The lowest score (bid x pCTR) that is shown."""
    north_reserve: float = Field(default_factory=lambda known: known.get("reserve", 0.0), ge=0)
    """The lowest score that is shown in the north; `reserve` unless set."""
    north_slots: int = Field(3, ge=0, le=MAX_SLOTS)
    south_slots: int = Field(2, ge=0, le=MAX_SLOTS)
    position_weights: tuple[Annotated[float, Field(gt=0, le=10)], ...] = Field(
        default_factory=lambda known: _default_weights(known), max_length=2 * MAX_SLOTS
    )
    """How much each position is looked at, relative to the first."""

    @property
    def slots(self) -> int:
        return self.north_slots + self.south_slots

    @model_validator(mode="after")
    def _weight_for_each_slot(self) -> Self:
        if len(self.position_weights) < self.slots:
            raise ValueError(f"{self.slots} slots need as many position_weights")
        return self


def _default_weights(known: dict[str, Any]) -> tuple[float, ...]:
    slots = known.get("north_slots", 0) + known.get("south_slots", 0)
    return _WEIGHTS + _WEIGHTS[-1:] * (slots - len(_WEIGHTS))
