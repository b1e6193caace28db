"""True CTRs drawn from what a log's clicks leave possible."""

import numpy as np

from exploration.click_model import hierarchy
from exploration.click_model.hierarchy import CREATIVE, PAIR, Ids

HIGHEST_CTR = 0.9


def draw_true_ctr(
    ids: Ids, ec: np.ndarray, clicks: np.ndarray, rng: np.random.Generator, pessimism: float = 0
) -> np.ndarray:
    """One row a query-ad pair, shown or not. Parents are drawn first, and each child given its parents.

    `pessimism` lowers the prior mean of each ad's own factor, so it matters less the more an ad was shown.
    """
    shown = ec > 0
    fitted = hierarchy.fit({level: values[shown] for level, values in ids.items()}, ec[shown], clicks[shown])
    ctr = np.full(len(ec), fitted.rate)
    for name, level in fitted.levels.items():
        if name in (CREATIVE, PAIR):
            discount = 1 / (1 + fitted.levels[PAIR].variance * ec * ctr) if name == CREATIVE else 1
            seen, expected = (np.bincount(ids[name], discount * values) for values in (clicks, ec * ctr))
        else:
            rows = level.rows(np.arange(ids[name].max() + 1))
            seen, expected = level.clicks[rows], level.expected[rows]
        shape, mean = 1 / level.variance, 1 - pessimism * (name == CREATIVE)
        ctr *= (rng.gamma(shape + seen) / (shape / mean + expected))[ids[name]]
    return np.minimum(ctr, HIGHEST_CTR)
