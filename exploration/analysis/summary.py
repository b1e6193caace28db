"""The report's JSON, put together from a tally."""

from collections import Counter

import numpy as np

from exploration.analysis import coldness, discoveries, verdict
from exploration.analysis.intervals import critical_value
from exploration.analysis.ledger import Ledger
from exploration.analysis.lifts import Moments
from exploration.analysis.metrics import COLD_DAYS, COLUMNS
from exploration.analysis.study import Check, Report, Study
from exploration.analysis.tally import Tally, of_arm, segment

MAX_DEVICES = 12


def report_on(tally: Tally) -> Report:
    study, arms = tally.study, range(len(tally.study.arms))
    moments, mixed_users = _overall(tally)
    users = [each.users for each in moments]
    srm_p = verdict.sample_ratio_p(users, list(study.shares.values()))
    checks = verdict.checks(study, users, srm_p, mixed_users)
    critical = critical_value(study.settings, tally.day, len(arms) - 1)
    devices = _by_device(tally)
    cuped = any(each.totals[len(COLUMNS) + 1 :].any() for each in moments)
    entries = {}
    for arm in sorted(arms, key=lambda arm: arm != study.baseline):
        noise = tally.learning_noise(arm)
        entry = segment(study, arm, moments, critical, noise)
        entry["metrics"][COLD_DAYS] = coldness.cold_days(tally.ads, arm, critical)
        entry |= _decision(study, arm, entry["metrics"], checks, users) | _ads(tally, arm)
        if arm != study.baseline:
            entry["cost"] = discoveries.cost(tally.ads, arm, entry)
        entries[study.arms[arm]] = entry | {
            "by_device": {name: segment(study, arm, each, critical, noise) for name, each in devices.items()},
            "by_day": list(tally.days[arm]),
        }
    return {
        "name": study.name,
        "evidence": study.evidence,
        "control": study.control,
        "days": tally.day,
        "learning": "isolated" if study.isolated else "shared",
        "srm_p": srm_p,
        **({"srm_p_reason": "It needs two planned arms and a user."} if srm_p is None else {}),
        "mixed_users": mixed_users,
        "cuped": cuped,
        "checks": [check._asdict() for check in checks],
        "notes": _notes(tally, cuped),
        "assumptions": list(study.assumptions),
        "settings": study.settings.model_dump(),
        "cold_ads": int(tally.ads.cohort.sum()),
        "persistence": coldness.persistence(tally.ads, tally.day),
        "arms": entries,
    }


def _overall(tally: Tally) -> tuple[list[Moments], int]:
    """Each arm's moments, and how many users were seen in more than one arm."""
    moments, keys = [], []
    for arm in range(len(tally.study.arms)):
        users = of_arm(tally.users, arm)
        moments.append(Moments.of(users, tally.before))
        keys.append(users.keys)
    everyone = np.sort(np.concatenate(keys), kind="stable")
    return moments, len(np.unique(everyone[1:][everyone[1:] == everyone[:-1]]))


def _by_device(tally: Tally) -> dict[str, list[Moments]]:
    users: Counter[int] = Counter()
    for (_, device), ledger in sorted(tally.users.items()):
        users[device] += len(ledger.keys)
    return {
        tally.study.device_name(device): [
            Moments.of(tally.users.get((arm, device), Ledger.empty()), tally.before)
            for arm in range(len(tally.study.arms))
        ]
        for device, _ in users.most_common(MAX_DEVICES)
    }


def _decision(study: Study, arm: int, metrics: Report, checks: list[Check], users: list[int]) -> Report:
    if arm == study.baseline:
        return {"verdict": None, "reason": "This is the control arm.", "notes": []}
    decision, reason = verdict.judge(metrics, study.settings, checks, min(users[arm], users[study.baseline]))
    note = verdict.ad_load_note(metrics)
    return {"verdict": decision, "reason": reason, "notes": [note] if note else []}


def _ads(tally: Tally, arm: int) -> Report:
    return {
        **coldness.cold_fractions(tally.ads, arm),
        "by_coldness": coldness.by_coldness(tally.ads, arm),
        **coldness.cold_fates(tally.ads, arm),
        "funnel": coldness.funnel(tally.ads, arm),
        "discoveries": discoveries.discoveries(tally.ads, arm),
    }


def _notes(tally: Tally, cuped: bool) -> list[str]:
    study, notes = tally.study, []
    if not study.isolated:
        notes.append(
            "Learning is shared, so control gets what exploration learns for free: "
            "the lifts measure only the direct effect."
        )
    elif len(set(study.shares.values())) > 1:
        notes.append(
            "The arms learn on their own from unequal shares of the traffic, "
            "so the lifts include the larger arm's advantage in data."
        )
    if study.settings.cuped and not cuped:
        notes.append("No user has activity in a pre-period, so the lifts are unadjusted (no CUPED).")
    if not tally.ads.common["prior_ec"].any():
        notes.append("No impressions are known from before day 1, so every ad counts as cold at the start.")
    if not study.settings.sequential:
        notes.append("The intervals are fixed-horizon: they hold only if the report is read once.")
    if len({device for _, device in tally.users}) > MAX_DEVICES:
        notes.append(f"Only the {MAX_DEVICES} devices with the most users are listed.")
    return [*notes, *study.notes]
