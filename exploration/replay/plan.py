"""All that one arm serves a day with, fixed before the day's first search."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exploration.click_model.counters import Counters
from exploration.click_model.model import ClickModel
from exploration.config.auction import Auction
from exploration.config.spec import Spec
from exploration.records import Catalog, Fate, Matches, Searches, Served
from exploration.serving.auction import fates
from exploration.serving.compiled import compiled
from exploration.serving.draws import Purpose, branch, stream, uniform
from exploration.serving.page import Page, decide
from exploration.serving.policy import Candidates, Policy, search_keys

Scores = dict[str, np.ndarray]
"""`pctr`, `uncertainty` and `volume` by pair, `n` by ad, and `device` factors."""

_PAIRS_AT_ONCE = 65_536
_SITS_OUT = -1.0


def score(catalog: Catalog, pairs: np.ndarray, counters: Counters, model: ClickModel) -> Scores:
    """Each pair is scored once a day, however many searches it is matched to."""
    counters = counters.covering(catalog)
    pctr, uncertainty = np.zeros((2, len(catalog.pair_ad)), np.float32)
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        some = pairs[start : start + _PAIRS_AT_ONCE]
        features = counters.features(catalog, some)
        pctr[some], uncertainty[some] = model.predict(features), features["uncertainty"]
    return {
        "pctr": pctr,
        "uncertainty": uncertainty,
        "device": counters.device_factors.astype(np.float32),
        "n": counters.n.astype(np.float32),
        "volume": counters.volume(catalog, pairs).astype(np.float32),
    }


@dataclass(frozen=True)
class Plan:
    seed: int
    day: int
    arm: int
    policy: Policy
    auction: Auction
    scores: Scores
    blacklisted: np.ndarray
    """By ad."""
    throttle: np.ndarray | None = None
    """By ad: the chance that its advertiser's budget lets it into an auction."""

    @classmethod
    def of(cls, spec: Spec, catalog: Catalog, day: int, arm: str, scores: Scores) -> Self:
        listed = pc.is_in(catalog.ads, pa.array(spec.blacklist, catalog.ads.type)).to_numpy(
            zero_copy_only=False
        )
        return cls(
            spec.seed, day, list(spec.shares).index(arm), spec.policies[arm], spec.auction, scores, listed
        )

    def with_north_reserve(self, reserve: float) -> Self:
        return replace(self, auction=self.auction.model_copy(update={"north_reserve": reserve}))

    def candidates(self, searches: Searches, matches: Matches) -> Candidates:
        scores = self.scores
        pctrs, n, blacklisted = _look_up(
            matches, searches.device, scores["pctr"], scores["device"], scores["n"], self.blacklisted
        )
        if self.throttle is not None:
            _throttle(
                stream(self.seed, self.day, Purpose.BUDGET),
                searches.search,
                matches,
                self.throttle,
                pctrs,
                blacklisted,
            )
        keys = search_keys(stream(self.seed, self.day, Purpose.POLICY), searches.search)
        candidates = Candidates(matches.offsets, matches.bid, pctrs, n, blacklisted, keys, self.auction)
        if not self.policy.uses_posterior:
            return candidates
        volume = scores["volume"].take(matches.pair)
        if self.throttle is not None:
            volume *= self.throttle.take(matches.ad)
        return candidates._replace(uncertainty=scores["uncertainty"].take(matches.pair), volume=volume)

    def page(self, searches: Searches, matches: Matches) -> Page:
        return decide(self.candidates(searches, matches), self.policy)

    def serve(self, searches: Searches, matches: Matches, special_log: str | None = "explored") -> Served:
        """What happens to the searches, before anyone clicks. Chances of a boost are for the special log."""
        candidates = self.candidates(searches, matches)
        page = decide(candidates, self.policy)
        coin = np.zeros(len(searches.search), bool)
        coin[page.explored] = True
        raw, fate = candidates.pctrs, fates(matches.bid, page.pctrs, page.positions, self.auction)
        logged = np.arange(len(coin)) if special_log == "all" else page.explored
        chances = self.policy.boost_probabilities(candidates, logged) if special_log else None
        chances = (page.pctrs > raw if chances is None else chances) * np.float32(self.policy.epsilon)
        if self.throttle is not None:
            out = raw == _SITS_OUT
            raw = replace(self, throttle=None).candidates(searches, matches).pctrs
            np.copyto(page.pctrs, raw, where=out)
            np.copyto(fate, np.int8(Fate.OUT_OF_BUDGET), where=out)
        return Served(
            arm=self.arm,
            searches=searches,
            coin=coin,
            matches=matches,
            n=candidates.impressions,
            pctr=raw,
            boosted_pctr=page.pctrs,
            boost_probability=chances.astype(np.float32, copy=False),
            fate=fate,
            position=page.positions,
            price=page.prices,
            click=np.zeros(0, bool),
        )


@compiled
def _look_up(
    matches: Matches,
    devices: np.ndarray,
    pctr: np.ndarray,
    factors: np.ndarray,
    n: np.ndarray,
    listed: np.ndarray,
) -> tuple[np.ndarray, ...]:
    count = len(matches.ad)
    pctrs, impressions, blacklisted = np.empty(count), np.empty(count), np.empty(count, np.bool_)
    for search in range(len(devices)):
        factor = factors[devices[search]]
        for i in range(np.uint64(matches.offsets[search]), np.uint64(matches.offsets[search + 1])):
            pair, ad = np.uint32(matches.pair[i]), np.uint32(matches.ad[i])
            pctrs[i], impressions[i], blacklisted[i] = min(pctr[pair] * factor, 1), n[ad], listed[ad]
    return pctrs, impressions, blacklisted


@compiled
def _throttle(
    key: int,
    searches: np.ndarray,
    matches: Matches,
    throttle: np.ndarray,
    pctrs: np.ndarray,
    blacklisted: np.ndarray,
) -> None:
    """An ad that sits out gets a pCTR that no filter passes, and may not be boosted."""
    for search in range(len(searches)):
        search_key = branch(key, searches[search])
        for i in range(matches.offsets[search], matches.offsets[search + 1]):
            out = uniform(search_key, matches.ad[i]) >= throttle[matches.ad[i]]
            pctrs[i] = _SITS_OUT if out else pctrs[i]
            blacklisted[i] |= out
