import json

from tests.log_files import as_csv, changed, records, saved


def test_import_ends_with_totals_and_what_the_log_is_good_for(cli, tmp_path):
    shown = as_csv([row for row in records() if row["position"]]).replace("price", "cost")
    done = cli("import", saved(tmp_path, shown), "--name", "shown-only", "--column", "price=cost")
    said = " ".join(done.stdout.split())
    assert "searches 2 impressions 4 clicks 2 revenue 2.00 duplicates 0" in said
    assert "Good for: training a click model, an experiment on a fitted market" in said
    assert "RPM, CY and NFP are per search with an ad" in said


def test_the_day_is_the_utc_date_in_any_zone(cli, tmp_path):
    path = saved(tmp_path, as_csv([records()[0] | {"time": "2025-03-23T20:00-07:00"}]))
    done = cli("import", path, "--name", "zoned", "--json", TZ="America/Los_Angeles")
    assert json.loads(done.stdout)["first_date"] == "2025-03-24"


def test_a_bad_row_stops_the_import_unless_set_aside(cli, tmp_path):
    command = ("import", saved(tmp_path, changed(0, price="")), "--name", "faulty", "--json")
    refused = cli(*command, code=2)
    assert "line 2: column price is empty" in refused.stderr
    assert refused.stdout == ""
    totals = json.loads(cli(*command, "--bad-rows", tmp_path / "bad.csv").stdout)
    assert (totals["rows"], totals["set_aside"]) == (5, 1)


def test_a_user_in_two_arms_is_reported(cli, tmp_path):
    done = cli("import", saved(tmp_path, changed(3, user_id="u1")), "--name", "crossed")
    assert "1 user(s) are in more than one arm" in done.stdout
