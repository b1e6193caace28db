"""The libraries that we measure against, each doing the nearest thing it can to serving a search."""

import time
from itertools import chain

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from vowpalwabbit import Workspace

SLOTS = 3


class Mabwiser:
    """UCB1 scores fixed arms. `serve` adds the quickest NumPy auction that we could write."""

    def __init__(self, candidates, searches, rng):
        self.bandit = MAB(list(range(candidates)), LearningPolicy.UCB1(alpha=0.01))
        self.bandit.fit(rng.integers(candidates, size=20_000), (rng.random(20_000) < 0.03) * 1)
        self.contexts = np.zeros((searches, 1))
        self.bids = rng.lognormal(0, 0.6, (searches, candidates))

    def predict(self):
        """The library's own call, which picks one arm and holds no auction."""
        return self.bandit.predict(self.contexts)

    def serve(self):
        scored = self.bandit.predict_expectations(self.contexts)
        values = chain.from_iterable(arms.values() for arms in scored)
        pctrs = np.fromiter(values, float, self.bids.size).reshape(self.bids.shape)
        scores = self.bids * pctrs
        scores[(pctrs < 0.02) | (scores < 0.01)] = 0
        ranked = np.argsort(-scores, axis=1)[:, :6]
        best = np.take_along_axis(scores, ranked, 1)
        return ranked[:, :-1], np.maximum(best[:, 1:], 0.01) / np.take_along_axis(pctrs, ranked[:, :-1], 1)


class VowpalWabbit:
    """Conditional contextual bandits: three slots from 30 candidates. Examples are written beforehand."""

    def __init__(self, rng):
        self.workspace = Workspace("--ccb_explore_adf --epsilon 0.05 --quiet")
        self.searches = [
            [f"ccb shared |q query={rng.integers(5000)} device={rng.integers(3)}"]
            + [f"ccb action |a ad={ad} advertiser={ad // 12}" for ad in rng.integers(20_000, size=30)]
            for _ in range(2000)
        ]

    def predict(self, search):
        return self.workspace.predict(search + ["ccb slot |"] * SLOTS)

    def searches_per_second(self):
        start = time.perf_counter()
        for i, search in enumerate(self.searches):
            chosen = [slot[0] for slot in self.predict(search)]
            self.workspace.learn(search + [f"ccb slot {ad}:{-(i % 30 == 0)}:{p} |" for ad, p in chosen])
        return len(self.searches) / (time.perf_counter() - start)
