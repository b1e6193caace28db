from datetime import date
from uuid import uuid4

import pytest

from exploration.errors import UserError
from exploration.pipeline import impressions, logs
from exploration.pipeline.connection import connect
from exploration.pipeline.importing import import_log
from exploration.storage.database import execute
from tests.log_files import HEADER, LOG, as_csv, changed, records, saved, without

MARCH_23, MARCH_24 = date(2025, 3, 23), date(2025, 3, 24)


@pytest.fixture
def name():
    name = uuid4().hex
    yield name
    if logs.exists(name):
        logs.delete(name)


@pytest.fixture
def add(name, tmp_path):
    return lambda content, **how: import_log([saved(tmp_path, content)], name, **how)


def view(name, columns, table="log_rows", order="row"):
    with connect().transaction() as connection:
        query = f"SELECT {columns} FROM exploration.{table} WHERE log = :name ORDER BY {order}"
        return [tuple(row) for row in execute(connection, query, name=name)]


def test_totals(add, name):
    assert add(LOG).log.totals == {
        "days": 2,
        "rows": 6,
        "searches": 3,
        "impressions": 4,
        "clicks": 2,
        "revenue": 2.0,
        "duplicates": 0,
        "set_aside": 0,
        "users_in_two_arms": 0,
        "ads": 3,
        "cold_share": 1.0,
    }
    days = view(name, "date, searches, revenue", "log_days", "date")
    assert days == [(MARCH_23, 2, 0.75), (MARCH_24, 1, 1.25)]


def test_a_file_imported_twice_counts_once(add, name):
    first, second = add(LOG), add(LOG)
    assert second.log.totals == first.log.totals | {"duplicates": 6}
    assert (second.new_days, second.restated_days, len(view(name, "row"))) == ([], [], 6)


def test_files_that_overlap_count_once(add, name, tmp_path):
    add(as_csv(records()[:5]))
    later = add(as_csv(records()[2:]))
    assert (later.log.rows, later.duplicates, later.restated_days) == (6, 3, [MARCH_24])
    both = [
        saved(tmp_path, as_csv(part), f"{at}.csv") for at, part in enumerate((records()[:5], records()[2:]))
    ]
    assert import_log(both, name, anew=True).log.totals == later.log.totals


def test_a_late_click_replaces_its_row_and_restates_its_day(add, name):
    add(LOG)
    late = add(as_csv([records()[1] | {"click": "1"}]))
    assert (late.restated_days, late.log.totals["revenue"]) == ([MARCH_23], 2.25)
    assert [day.revision for day in late.log.days.values()] == [2, 1]
    assert view(name, "ad_id, clicks")[:3] == [("a1", 1), ("a2", 1), ("a3", 0)]
    assert add(LOG).log.totals["clicks"] == 3, "the old file, imported again, must not undo the click"


def test_a_search_over_midnight_stays_on_its_first_day(add):
    add(as_csv([records()[0] | {"time": "2025-03-23 23:59:59"}]))
    log = add(as_csv([records()[1] | {"time": "2025-03-24 00:00:01"}])).log
    assert (log.dates, log.totals["searches"], log.rows) == ([MARCH_23], 1, 2)


def test_a_day_whose_rows_all_move_is_gone(add):
    add(as_csv(records()[:1]))
    assert add(as_csv([records()[0] | {"time": "2025-03-24 01:00"}])).log.dates == [MARCH_24]


def test_counts_over_all_days_include_those_not_restated(add):
    add(LOG)
    log = add(
        as_csv([records()[0] | {"search_id": "s9", "time": "2025-04-01", "arm": "explore", "n": "900"}])
    ).log
    assert (log.users_in_two_arms, log.ads, log.cold_ads) == (1, 3, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed(5, price=""), "line 7: column price is empty"),
        (changed(1, user_id="u9"), r"Search 's1' has user_id 'u1' .* and 'u9'"),
        (changed(3, search_id="s9", arm="Control"), "line 5: column arm is 'Control'"),
        (without("price"), "has no column price, unlike the rest"),
    ],
    ids=["price", "search", "arm", "columns"],
)
def test_a_failed_import_changes_nothing(content, message, add, name):
    before = add(LOG).log
    with pytest.raises(UserError, match=message):
        add(content)
    with pytest.raises(UserError):
        add(HEADER, anew=True)
    assert logs.get(name) == before
    assert len(view(name, "row")) == 6


def test_an_interrupted_import_leaves_no_log(add, name):
    def interrupt(step):
        if "day 2" in step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        add(LOG, progress=interrupt)
    assert not logs.exists(name)


def test_ids_and_queries_stay_text(add, name):
    texts = [
        "007",
        "7",
        "18446744073709551615",
        "NA",
        "null",
        "<script>x</script>",
        "=1+1",
        "'; --",
        'a"\n:b%s',
    ]
    add(as_csv([records()[0] | {"search_id": t, "query": t, "ad_id": t, "title": t} for t in texts]))
    assert view(name, "search_id, query, further ->> 'title'") == [(text,) * 3 for text in texts]
    shown = impressions.shown(name)
    assert shown["query"].to_pylist() == shown["ad_id"].to_pylist() == shown["title"].to_pylist() == texts


def test_later_files_may_bring_optional_columns(add, name):
    add(as_csv([records()[0] | {"keyword": "k"}]))
    add(as_csv([records()[4] | {"search_id": "s4", "time": "2025-05-01", "coin": "t", "title": "t"}]))
    assert view(name, "coin, further") == [(None, {"keyword": "k"}), (True, {"keyword": None, "title": "t"})]
    assert impressions.shown(name)["title"].to_pylist() == [None, "t"]


def test_shown_ads_are_the_same_from_the_store_and_the_file(add, name, tmp_path):
    add(LOG)
    shown = impressions.shown(name).to_pydict()
    assert (shown["day"], shown["position"], shown["clicks"]) == ([1, 1, 2, 2], [1, 2, 1, 4], [1, 0, 0, 1])
    assert shown == impressions.shown(saved(tmp_path)).to_pydict()


def test_a_test_file_keeps_every_row_and_needs_no_outcome(tmp_path):
    text = without("click")
    rows = impressions.shown_in_file(saved(tmp_path, text + text.splitlines()[1]))
    assert rows["position"].to_pylist() == [1, 2, None, None, 1, 4, 1]
    assert "clicks" not in rows.column_names


def test_delete_leaves_no_table(add, name):
    log = add(LOG).log
    assert name in [one.name for one in logs.listed()]
    logs.delete(name)
    with connect().transaction() as connection:
        assert execute(connection, f"SELECT to_regclass('log_{log.id}_20250323')").scalar() is None
    with pytest.raises(UserError, match="no file or imported log"):
        impressions.shown(name)


@pytest.mark.parametrize(
    ("file", "totals"),
    [
        ("training_sample_10k.txt", (10_000, 12_306, 573)),
        ("click_prediction_small.csv", (39_948, 83_899, 6_728)),
    ],
)
def test_the_kdd_samples(file, totals, data, name):
    import_log([data / "kdd2012" / file], name)
    shown = impressions.shown(name).to_pydict()
    assert (len(shown["ad_id"]), sum(shown["impressions"]), sum(shown["clicks"])) == totals
    assert shown == impressions.shown_in_file(data / "kdd2012" / file).to_pydict()
