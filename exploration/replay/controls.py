"""Settings worked out before each day by rehearsing it: a policy's own, throttles and the north reserve.

Being fixed for the day, they keep shards independent. They use predictions, never clicks.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import cache

import numpy as np

from exploration.config.spec import Spec
from exploration.records import Matches, Searches
from exploration.replay.plan import Plan, Scores
from exploration.replay.traffic import Traffic
from exploration.serving.auction import shown_rows
from exploration.serving.policy import Policy

_PACING_ROUNDS = 4
_RESERVES_TRIED = 60


def rehearse(traffic: Traffic, day: int) -> tuple[Searches, Matches]:
    return traffic.rehearsal(day, min(max(20_000, traffic.count(day) // 10), 300_000))


def plan_day(spec: Spec, traffic: Traffic, day: int, scores: dict[str, Scores]) -> dict[str, Plan]:
    """`scores` and the plans are by arm."""
    plans = {arm: Plan.of(spec, traffic.catalog, day, arm, scores[arm]) for arm in spec.shares}
    sample = cache(lambda: rehearse(traffic, day))

    def prepared(plan: Plan) -> Plan:
        def policy_for(serving: Plan) -> Policy:
            return plan.policy.for_day(day, lambda: serving.candidates(*sample()))

        today = replace(plan, policy=policy_for(plan))
        if not np.isfinite(traffic.budgets).any():
            return today
        # Throttling changes what the policy meets, so it looks again.
        today = paced(today, traffic, sample())
        return replace(today, policy=policy_for(today))

    plans = {arm: prepared(plan) for arm, plan in plans.items()}
    if holding := [arm for arm in plans if spec.arms[arm].hold_nfp and arm != spec.control]:
        north = len(_north_scores(plans[spec.control], sample()))
        plans |= {arm: _held(plans[arm], sample(), north) for arm in holding}
    return plans


def paced(plan: Plan, traffic: Traffic, sample: tuple[Searches, Matches]) -> Plan:
    """Spend is paced as if this arm had all traffic, so on its share it spends that share of a budget."""
    searches, matches = sample
    owner, weights = traffic.catalog.ad_advertiser, np.array(plan.auction.position_weights)
    scale = traffic.count(plan.day) / max(len(searches.search), 1)
    throttle = np.ones(len(traffic.budgets))
    # Holding one advertiser back raises the others' spend, so it takes a few rounds to settle.
    for _ in range(_PACING_ROUNDS):
        page = plan.page(searches, matches)
        shown = shown_rows(page.positions)
        expected = (
            page.prices[shown] * weights[page.positions[shown] - 1] * plan.scores["pctr"][matches.pair[shown]]
        )
        spend = scale * np.bincount(owner[matches.ad[shown]], expected, len(throttle))
        room = np.divide(traffic.budgets, spend, out=(traffic.budgets > 0) * 1.0, where=spend > 0)
        throttle = np.minimum(throttle * room, 1)
        plan = replace(plan, throttle=throttle[owner])
    return plan


def _north_scores(plan: Plan, sample: tuple[Searches, Matches]) -> np.ndarray:
    page = plan.page(*sample)
    north = (page.positions > 0) & (page.positions <= plan.auction.north_slots)
    return np.sort(sample[1].bid[north] * page.pctrs[north])


def _held(plan: Plan, sample: tuple[Searches, Matches], wanted: int) -> Plan:
    """With the north reserve that leaves as near as possible to `wanted` ads in the north."""
    lowest = plan.with_north_reserve(plan.auction.reserve)
    scores = _north_scores(lowest, sample)
    if len(scores) <= wanted:
        return lowest
    # Dropping the lowest scores is enough, but may be too much: a policy can react to the reserve.
    ranks = np.linspace(0, len(scores) - wanted - 1, _RESERVES_TRIED).astype(int)
    reserves = [plan.auction.reserve, *np.nextafter(np.unique(scores[ranks]), np.inf).tolist()]
    lack = cache(lambda reserve: wanted - len(_north_scores(plan.with_north_reserve(reserve), sample)))
    enough = bisect_left(reserves, 0, key=lack)
    return plan.with_north_reserve(min(reserves[max(enough - 1, 0) : enough + 1], key=lambda r: abs(lack(r))))
