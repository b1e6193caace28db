import pyarrow as pa
import pytest

from exploration.errors import UserError
from exploration.importers.market import read_market
from tests.log_files import saved

MARKET = """query,query_weight,ad_id,advertiser_id,bid,true_ctr,match_rate,first_day,last_day,daily_budget
shoes,12.5,007,acme,1.25,0.05,1,0,,150
shoes,12.5,7,bolt,0.8,0.03,0.5,-3,12,
hats,3,007,acme,1.5,0.02,0.9,2,,
weather,4,,,,,,,,
"""


def test_a_market_keeps_its_order_and_shares_out_budgets(tmp_path):
    market = read_market(saved(tmp_path, MARKET))
    assert market["ad_id"].to_pylist() == ["007", "7", "007", None]
    assert market["last_day"].to_pylist() == [None, 12, None, None]
    assert market["daily_budget"].to_pylist() == [150, None, 150, None]
    assert market["first_day"].type == pa.int32()
    assert read_market(saved(tmp_path, MARKET.replace(",", ";").replace(".", ","))) == market


def test_last_day_and_budget_are_optional(tmp_path):
    short = "\n".join(line.rsplit(",", 2)[0] for line in MARKET.splitlines())
    market = read_market(saved(tmp_path, short))
    assert market["last_day"].null_count == market["daily_budget"].null_count == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.05", "5", 'line 2: column true_ctr is "5"'),
        ("0.8", "", "line 3: column bid is empty"),
        ("-3,12", "13,12", "line 3: column last_day .* before first_day"),
        ("hats,3", "shoes,12.5", "line 4: .* duplicate of .*line 2"),
        ("12.5,7,", "13,7,", "'shoes' can have only one query_weight.*line 2.*line 3"),
        ("3,007,acme", "3,007,bolt", "'007' can have only one advertiser_id"),
        ("2,,\n", "2,,99\n", "'acme' can have only one daily_budget"),
        ("match_rate", "rate", "no column match_rate"),
    ],
)
def test_a_bad_market_is_refused(old, new, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read_market(saved(tmp_path, MARKET.replace(old, new)))
