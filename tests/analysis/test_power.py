import numpy as np
import pytest

from exploration.analysis import Tally, report_on
from exploration.analysis.power import Forecast, plan
from tests.totals import arms, day, study, traffic

UNEVEN = study({"control": 95, "explore": 5})


def readings(rng, described, arm, days, lift=0.0):
    habit, tally = rng.beta(30, 120, len(arm)), Tally(described)
    for each in range(1, days + 1):
        tally.add(each, day(traffic(rng, arm, habit * (1 + lift * arm))))
        yield tally


def planned(described, arm, lift):
    pilot = [report_on(tally) for tally in readings(np.random.default_rng(13), described, arm, 7)]
    return plan(described, pilot, 14, lift, 0.8)["arms"]["explore"]["cy"]


def test_the_days_needed_at_an_uneven_split_give_the_promised_power():
    rng, arm = np.random.default_rng(14), arms(9500, 500)
    days = planned(UNEVEN, arm, 0.1)["days_needed"]
    finals = [report_on([*readings(rng, UNEVEN, arm, days, 0.1)][-1]) for _ in range(60)]
    shown = [report["arms"]["explore"]["metrics"]["cy"]["low"] > 0 for report in finals]
    assert 0.68 <= np.mean(shown) <= 0.95
    assert planned(study(), arms(5000, 5000), 0.1)["days_needed"] < days / 2


def test_a_lift_under_the_lasting_noise_is_never_shown():
    entry = planned(UNEVEN, arms(9500, 500), 0.005)
    assert entry["days_needed"] is None
    assert "more traffic" in entry["reason"]


def test_the_forecast_separates_what_days_remove_from_what_lasts():
    assert Forecast.fit({each: 4e-4 / each + 1e-5 for each in range(1, 8)}) == pytest.approx((4e-4, 1e-5))
