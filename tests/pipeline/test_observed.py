import json

import pyarrow as pa
import pytest

from exploration.config.auction import Auction
from exploration.errors import UserError
from exploration.pipeline import logs, observed
from exploration.pipeline.importing import import_log
from exploration.records import MICROS, summed
from exploration.replay import recorded
from exploration.serving.assignment import user_keys
from tests.log_files import LOG, as_csv, changed, records, saved, without


def observe(source):
    with observed.observe(source, Auction()) as log:
        days = list(log.days())
    return log, {name: summed(name, [day[name] for day in days]).to_pandas() for name in days[0]}


def test_totals_worked_by_hand(tmp_path):
    rows = [row | {"boosted_pctr": "0.09" if at == 5 else ""} for at, row in enumerate(records())]
    log, totals = observe(saved(tmp_path, as_csv(rows)))
    assert (log.arms, log.unsupported, log.notes) == (["control", "explore"], {}, [])
    users = totals["user_totals"].sort_values("arm").to_dict("list")
    assert users["user_key"] == list(user_keys(["u1", "u2"]))
    assert (users["searches"], users["north_ec"]) == ([1, 2], [1.6 * MICROS, MICROS])
    assert (users["revenue"], users["boosted"]) == ([0.75 * MICROS, 1.25 * MICROS], [0, 1])
    ads = totals["ad_totals"].groupby("ad").sum().to_dict("list")
    assert log.catalog.ads.to_pylist() == ["a1", "a2", "a3"]
    assert (ads["matches"], ads["filtered"], ads["boosts"]) == ([2, 2, 1], [0, 0, 1], [1, 0, 0])


@pytest.mark.parametrize("batch_rows", [2, 1000])
def test_neither_order_nor_batches_nor_storing_change_the_totals(batch_rows, tmp_path, monkeypatch):
    _, expected = observe(saved(tmp_path))
    monkeypatch.setattr(observed, "_BATCH_ROWS", batch_rows)
    import_log([saved(tmp_path, as_csv([records()[at] for at in (0, 4, 3, 1, 5, 2, 0)]))], "mixed", anew=True)
    log, totals = observe("mixed")
    logs.delete("mixed")
    assert totals["query_totals"].equals(expected["query_totals"])
    assert any(note.startswith("1 row(s) delivered more than once") for note in log.notes)


@pytest.mark.parametrize(
    ("content", "measure", "note"),
    [
        (without("price"), "revenue", "no prices"),
        (changed(0, bid=""), "value", "1 of 5 rows have no bid"),
        (without("pctr"), "predicted", "no pctr"),
        (without("user_id", "time", "query", "device", "advertiser_id"), "boosted", "a user of its own"),
        (as_csv([row for row in records() if row["position"]]), "filtered", "RPM, CY and NFP"),
        (changed(3, arm=""), "boosted", "1 row(s) have no arm"),
        (changed(5, position="7"), "boosted", "Positions 6 to 7"),
        (changed(1, position="1"), "boosted", "two ads at one position"),
        (LOG.replace("03-24", "03-26"), "boosted", "no rows for 2 day(s)"),
    ],
    ids=range(9),
)
def test_what_a_log_lacks_is_said(content, measure, note, tmp_path):
    log, totals = observe(saved(tmp_path, content))
    assert measure in log.unsupported
    assert note in " ".join(log.notes)
    assert totals["user_totals"]["clicks"].sum() == 2


def test_a_log_without_arms_is_refused(tmp_path):
    with pytest.raises(UserError, match="no column arm"):
        observe(saved(tmp_path, without("arm")))


def test_a_catalog_keeps_its_numbers_as_it_grows():
    def names(*rows):
        return pa.table(list(zip(*rows, strict=True)), ["query", "device", "ad_id", "advertiser_id"])

    first = recorded.grown(recorded.EMPTY, names(("q2", "pc", "b", "v"), ("q1", "pc", None, None)))
    second = recorded.grown(
        first, names(("q1", "tv", "a", "w"), ("q1", "pc", "b", "x"), ("q2", "pc", "b", "v"))
    )
    assert (second.ads.to_pylist(), second.advertisers.to_pylist()) == (["b", "a"], ["v", "w"])
    assert (list(second.pair_query), list(second.pair_ad)) == ([0, 1, 1], [0, 1, 0])


def test_the_bucket_log_gives_its_expected_metrics(data):
    log, totals = observe(data / "bucket_log/log.csv.gz")
    expected = json.loads((data / "bucket_log/expected.json").read_text())
    sums = totals["user_totals"].drop(columns="user_key").groupby("arm").sum()
    metrics = {
        "rpm": 1000 * sums.revenue / MICROS / sums.searches,
        "ppc": sums.revenue / MICROS / sums.clicks,
        "ctr": sums.north_clicks * MICROS / sums.north_ec,
        "cy": sums.clicks / sums.searches,
        "nfp": sums.north / sums.searches,
    }
    for metric, values in metrics.items():
        assert list(values) == pytest.approx([expected[metric][arm] for arm in log.arms], rel=1e-9)
