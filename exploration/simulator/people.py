"""Who searches, and who clicks."""

import numpy as np

from exploration.records import Matches, Searches
from exploration.serving.auction import shown_rows
from exploration.serving.compiled import compiled, inlined
from exploration.serving.draws import branch, uniform

DEVICES = ("desktop", "mobile", "tablet")
DEVICE_SHARES = np.array([0.4, 0.5, 0.1])
DEVICE_FACTORS = np.array([1.15, 0.87, 1.05])  # their mean over traffic is 1


@compiled
def draw_users(key: int, searches: np.ndarray, users: int) -> np.ndarray:
    """The busiest tenth of users make about a fifth of the searches."""
    drawn = np.empty(len(searches), np.int64)
    for i in range(len(searches)):
        u = uniform(key, searches[i])
        drawn[i] = users * u * (0.3 + 0.7 * u)
    return drawn


@inlined
def _habit(key: int, user: int) -> float:
    """How readily this user clicks: from 0.2 to 2.6 times the average."""
    return 0.2 + 2.4 * uniform(key, user) ** 2


@compiled
def draw_clicks(
    key: int,
    habit_key: int,
    searches: Searches,
    matches: Matches,
    positions: np.ndarray,
    true_ctr: np.ndarray,
    weights: np.ndarray,
    device_factors: np.ndarray,
) -> np.ndarray:
    """One draw for each search and ad, so arms that show the same ad there share its luck."""
    clicks, search = np.zeros(len(positions), np.bool_), 0
    for i in shown_rows(positions):
        while matches.offsets[search + 1] <= i:
            search += 1
        chance = (
            true_ctr[matches.pair[i]] * weights[positions[i] - 1] * device_factors[searches.device[search]]
        )
        # Habits narrow as a click nears certainty, so that their mean stays the true CTR.
        leeway = min(1.0, (1 - chance) / (1.6 * chance))
        chance *= 1 + leeway * (_habit(habit_key, searches.user[search]) - 1)
        clicks[i] = uniform(branch(key, searches.search[search]), matches.ad[i]) < chance
    return clicks
