"""Where an experiment's searches come from: the spec's [traffic] table."""

from pydantic import Field

from exploration.config.section import Section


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
