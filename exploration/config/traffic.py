"""Where an experiment's searches come from: the spec's [traffic] table."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from exploration.config.encodings import text_encoding
from exploration.config.section import Section


class Reading(Section):
    """How a watched folder's files are read: the options of `exploration import`."""

    columns: dict[str, str] = Field(default_factory=dict)
    """Our name for a column, to the files'."""
    ignore: tuple[str, ...] = ()
    date_format: str | None = None
    timezone: str = "UTC"
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
    quotes: bool = True

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str) -> str:
        return text_encoding(encoding)


class TrafficSettings(Section):
    source: str = Field("default", min_length=1, max_length=4096)
    """A built-in market, a market table's path, or an imported log's name."""
    searches_per_day: int = Field(200_000, ge=1, le=2_000_000_000)
    """Over all arms."""
    users: int = Field(
        default_factory=lambda known: max(100, known.get("searches_per_day", 0) // 2), ge=1, le=2_000_000_000
    )
    """How many people search; half of `searches_per_day` unless set."""
    ads: int = Field(20_000, ge=100, le=5_000_000)
    """How many ads a built-in market holds at any one time."""
    min_depth: int = Field(8, ge=0, le=200)
    """In a market fitted to a log, queries with fewer ads are given competitors up to this many."""
    warmup_days: int = Field(10, ge=2, le=60)
    """Days of traffic before day 1, which give old ads their history and train the first model."""
    recorded: bool | None = None
    """Whether to replay a log's own auctions, or else fit a market to it. Unless set: if the log allows."""
    pessimism: float = Field(0, ge=0, le=0.99)
    """How much worse an ad that a log never shows is than similar ads that it does: 0.3 is 30%."""
    watch: str | None = Field(None, min_length=1, max_length=4096)
    """A folder in which an ad server drops its logs. They are observed, and nothing is replayed."""
    start: date | None = Field(None, ge=date(1990, 1, 1), lt=date(2100, 1, 1))
    """A live test's day 1. Unless set, the first date with an arm other than control."""
    settle_seconds: float = Field(60, ge=0, le=86_400)
    """How long a watched file must stay unchanged before it is read."""
    reading: Reading = Field(default_factory=Reading)

    @model_validator(mode="after")
    def _watched_or_replayed(self) -> Self:
        if self.watch and self.source != "default":
            raise ValueError("give either source, to replay, or watch, for a live test")
        if not self.watch and (self.start or self.reading != Reading()):
            raise ValueError("start and reading are for a live test, which needs watch")
        return self
