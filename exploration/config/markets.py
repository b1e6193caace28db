"""The built-in markets. docs/markets.md says where the figures come from."""

from typing import NamedTuple


class Shape(NamedTuple):
    about: str
    depth: float = 30
    """Ads matched to a search, on average."""
    lifetime: float = 45
    """Days that an ad stays, on average."""
    newcomers: float = 1
    """The CTR of ads that arrive, relative to that of the ads that were there at the start."""
    capped: float = 0
    """The share of advertisers that have a daily budget."""


MARKETS = {
    "default": Shape("about 30 matched ads a search, and 2% of ads replaced each day"),
    "deep": Shape("about 80 matched ads a search", depth=80),
    "thin": Shape("about 6 matched ads a search, so that slots are often empty", depth=6),
    "fast": Shape("10% of ads replaced each day", lifetime=10),
    "budget": Shape("most advertisers could spend more than their daily budget", capped=0.7),
    "poor": Shape("new ads get half the clicks of old ones", newcomers=0.5),
}
