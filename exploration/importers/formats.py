"""The formats of logs. Each maps a file's columns to those of the log table."""

from exploration.config.auction import MAX_SLOTS
from exploration.importers.layout import DIGITS, FLAG, TEXT, TIME, Column, Layout, Rule, number, whole

MONEY = number(0, 10**9)
PROBABILITY = number(0, 1)

LOG = Layout(
    "log",
    {
        "search_id": Column(TEXT, filled=True),
        "time": Column(TIME, filled=True),
        "user_id": Column(TEXT),
        "query": Column(TEXT),
        "arm": Column(TEXT),
        "device": Column(TEXT),
        "ad_id": Column(TEXT),
        "advertiser_id": Column(TEXT),
        "bid": Column(MONEY),
        "pctr": Column(PROBABILITY),
        "boosted_pctr": Column(PROBABILITY),
        "position": Column(whole(0, 2 * MAX_SLOTS), null="0"),
        "click": Column(FLAG._replace(type="INTEGER")),
        "price": Column(MONEY),
        "coin": Column(FLAG),
        "n": Column(number(0, 10**15)),
        "boost_probability": Column(PROBABILITY),
        "propensity": Column(PROBABILITY),
        "blacklisted": Column(FLAG),
        "north_reserve": Column(MONEY),
    },
    required=("ad_id", "position", "click"),
    rules=(
        Rule(("ad_id", "position"), "ad_id IS NULL AND position > 0", "but the row has a position"),
        Rule(
            ("position", "click"),
            "click > 0 AND coalesce(position, 0) = 0",
            "which means not shown, but the ad was clicked (positions count from 1)",
        ),
        Rule(
            ("price", "click"),
            "click > 0 AND price IS NULL",
            "but the ad was clicked, and a click needs a price (if the log has none, give --ignore price)",
        ),
    ),
    # These become features, so nothing is kept unasked that may have been written after the click.
    further=r"(?!.*(click|conver|order|purchase|transaction))"
    r"(.+_(id|hash|type|category)|keyword|title|description|depth|url|campaign|ad_?group|creative|category"
    r"|country|region|language|browser|os|platform|placement)",
)

_HASH = TEXT._replace(value=r"nullif(regexp_replace(trim({cell}), '^(\d+)\.0$', '\1'), '')")
_KDD_IDS = ("query_id", "keyword_id", "title_id", "description_id", "user_id")
_KDD_TEST = ("url_hash", "ad_id", "advertiser_id", "depth", "position", *_KDD_IDS)
KDD2012 = Layout(
    "kdd2012",
    {
        "click": Column(whole(0, 10**9), filled=True),
        "impressions": Column(whole(1, 10**9), "impression", filled=True),
        "url_hash": Column(_HASH),
        "ad_id": Column(DIGITS, filled=True),
        "advertiser_id": Column(DIGITS, filled=True),
        "depth": Column(DIGITS),
        "position": Column(whole(1, 2 * MAX_SLOTS), filled=True),
        "query": Column(DIGITS, "query_id", filled=True),
        "keyword_id": Column(DIGITS),
        "title_id": Column(DIGITS),
        "description_id": Column(DIGITS),
        "user_id": Column(DIGITS, null="'0'"),
    },
    required=("click", "ad_id", "advertiser_id", "position", "query"),
    rules=(
        Rule(("click", "impressions"), "click > impressions", "which is more than the row's impressions"),
    ),
    headerless=(("click", "impression", *_KDD_TEST), _KDD_TEST),
)

FORMATS = {layout.name: layout for layout in (LOG, KDD2012)}
