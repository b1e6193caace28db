"""How many boosted impressions the paper's policy would be showing by now: what `voi` measures its own by."""

import numpy as np

from exploration.serving.page import decide
from exploration.serving.policy import Candidates
from exploration.serving.ucb import Ucb

_LONGEST_WAIT = 28  # days; an ad's age is not known, and few stay cold for longer


def papers_boosts(candidates: Candidates, alpha: float | None, day: int) -> float:
    """Per 1,000 of these searches.

    Where traffic is heavy, that policy warms up the ads that it may boost and so runs out of them. Those ads
    are still cold here, so they are first given the impressions that they would have had.
    """
    assert candidates.uncertainty is not None and candidates.volume is not None
    epsilon, searches = Ucb().epsilon, np.arange(len(candidates.keys))
    paper = Ucb(epsilon=1, alpha="auto" if alpha is None else alpha).fitted(candidates)
    if not len(weights := _weights_of_boosts(candidates, paper)):
        return 0.0
    daily = epsilon * paper.boost_probabilities(candidates, searches) * candidates.volume * weights.mean()
    more = np.maximum(daily * min(day - 1, _LONGEST_WAIT) - candidates.impressions, 0)
    # An ad that is still under the filter after those impressions got few clicks from them.
    pctrs = candidates.pctrs / np.sqrt(1 + candidates.uncertainty**2 * more * candidates.pctrs)
    later = candidates._replace(impressions=candidates.impressions + more, pctrs=pctrs)
    return 1000 * epsilon * np.count_nonzero(_weights_of_boosts(later, paper)) / len(searches)


def _weights_of_boosts(candidates: Candidates, policy: Ucb) -> np.ndarray:
    """The position weight of each boosted ad; 0 if it is not shown."""
    page = decide(candidates, policy)
    return np.array([0, *candidates.auction.position_weights])[page.positions[page.pctrs > candidates.pctrs]]
