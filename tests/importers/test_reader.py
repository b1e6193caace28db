import bz2
import csv
import gzip
import io
import json
import lzma
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exploration.errors import UserError
from exploration.importers.log import deliver, log_reader
from exploration.importers.options import ReadOptions
from exploration.importers.workspace import workspace
from tests.log_files import HEADER, LOG, as_csv, changed, records, saved, without

DAMAGE = st.binary(max_size=4) | st.sampled_from(
    [b'"', b",", b";", b"\n", b"\r", b"\0", b"{", b"1e999", b"nan", b"-"]
)
ENDINGS = st.sampled_from(["csv"] * 6 + ["csv.gz", "jsonl", "parquet"])


def read(path, **options):
    with workspace() as space:
        reader = log_reader(space, ReadOptions(**options))
        deliver(reader, [path], {})
        return space.table(f"SELECT {', '.join(reader.columns)} FROM rows ORDER BY row").to_pylist()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(saved(tmp_path_factory.mktemp("clean")))


def test_cells_get_their_types(clean):
    assert len(clean) == 6
    assert list(clean[0].values()) == [
        *("s1", datetime(2025, 3, 23, 10), "u1", "red shoes", "control", "mobile", "a1", "v1"),
        *(1.5, 0.05, 1, 1, 0.75),
    ]
    assert (clean[2]["position"], clean[3]["ad_id"]) == (None, None)


def frame():
    return pd.read_csv(io.StringIO(LOG), parse_dates=["time"])


SEMICOLONS = LOG.replace(",", ";")
JSON_LINES = frame().to_json(orient="records", lines=True, date_format="iso")
SPELLINGS = {
    "tabs": LOG.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": as_csv([{k: v.replace(".", ",") for k, v in row.items()} for row in records()]),
    "BOM and CRLF": "\ufeff" + LOG.replace("\n", "\r\n"),
    "mixed line ends": LOG.replace("\n", "\r\n", 3),
    "titles": 'Ad log\n"Exported", today\nquery,all\n\n' + LOG,
    "empty rows": LOG.replace("\ns2", "\n\n  \n,,,,,,,,,,,,\n,,\ns2") + "\n\n",
    "header words": LOG.replace(HEADER, HEADER.replace("_", " ").title().replace(",", " ,")),
    "spaces": LOG.replace(",", ", ").replace("red shoes", "red\u00a0shoes "),
    "flags": LOG.replace("1,1,0.75", "1.0,TRUE,0.75")
    .replace("4,1,1.25", "4,t,1.25")
    .replace("2,0,", "2,0.0,"),
    "missing numbers": LOG.replace("0.01,,,", "0.01,0,NA,null"),
    "gzip": gzip.compress(LOG.encode()),
    "bzip2": bz2.compress(LOG.encode()),
    "xz": lzma.compress(LOG.encode()),
    "zstd": pa.compress(LOG.encode(), "zstd", asbytes=True),
    "json lines": JSON_LINES,
    "sparse json lines": "\n\n".join(json.dumps({k: v for k, v in r.items() if v}) for r in records()),
    "json array": json.dumps(records(), indent=1),
    "parquet": frame().to_parquet(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_users_save_it_gives_the_clean_result(spelling, clean, tmp_path):
    assert read(saved(tmp_path, SPELLINGS[spelling], "log")) == clean


def test_options_settle_what_the_file_does_not(clean, tmp_path):
    text = LOG.replace("price", "Cost (USD)").replace("2025-03-23 10:00:00", "23|03|2025 11")
    text = text.replace("2025-03-23 21:30:00", "23|03|2025 22").replace(
        "2025-03-24 08:15:00", "24|03|2025 09"
    )
    options = {"date_format": "%d|%m|%Y %H", "timezone": "Europe/Paris", "encoding": "utf-16"}
    rows = read(saved(tmp_path, text.encode("utf-16")), columns={"price": "cost usd"}, **options)
    assert rows == [row | {"time": row["time"].replace(minute=0)} for row in clean]


def test_a_folder_is_read_in_natural_order_without_its_markers(clean, tmp_path):
    saved(tmp_path, as_csv(records()[:4]), "part-9.csv")
    saved(tmp_path, frame()[4:].to_parquet(), "part-10/data.parquet")
    saved(tmp_path, "", "_SUCCESS")
    assert read(tmp_path) == clean


@pytest.mark.parametrize("content", [LOG, SPELLINGS["parquet"]], ids=["csv", "parquet"])
def test_a_path_is_not_a_pattern(content, clean, tmp_path):
    saved(tmp_path, changed(0, bid="9"), "arm=x/it's 1.csv")
    assert read(saved(tmp_path, content, "arm=x/it's [1]*.csv")) == clean


@pytest.mark.parametrize(
    "time",
    [
        "2025-03-23T20:00-07:00",
        "2025-03-23 20:00:00 -0700",
        "2025-03-24T03:00:00.000Z",
        "2025-03-24 03:00:00 UTC",
        "2025-03-23 20:00:00 America/Los_Angeles",
        "2025/03/24 03:00",
        "20250324T030000Z",
        "20250324030000",
        "24.03.2025 03:00",
        "24/03/2025 08:30:00+05:30",
        "3/24/25 3:00 AM",
        "3/23/2025 8:00:00 PM -07:00",
        "24 Mar 2025 03:00:00",
        "March 24, 2025 3:00 AM",
        "Mon, 24 Mar 2025 03:00:00 GMT",
        "1742785200",
        "1742785200000",
        "1742785200000000000",
    ],
)
def test_spellings_of_one_time(time, tmp_path):
    rows = read(saved(tmp_path, as_csv([records()[0] | {"time": time}])))
    assert rows[0]["time"] == datetime(2025, 3, 24, 3)


def test_the_order_of_day_and_month_needs_a_row_that_settles_it(tmp_path):
    unclear = [records()[0] | {"time": "03/04/2025"}]
    with pytest.raises(UserError, match=r"'03/04/2025'.*--date-format"):
        read(saved(tmp_path, as_csv(unclear)))
    for settling, month in (("13/04/2025", 4), ("03/14/2025", 3)):
        rows = read(saved(tmp_path, as_csv([*unclear * 20_000, records()[1] | {"time": settling}])))
        assert rows[0]["time"].month == month


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed(0, price=""), "line 2: column price is empty, but the ad was clicked"),
        (changed(4, bid="abc"), 'line 6: column bid is "abc"'),
        ("Title\n\n" + changed(4, pctr="1.2").replace("\ns2", "\n\n \ns2"), 'line 10: column pctr is "1.2"'),
        (changed(4, bid="-1").replace("weather", '"two\nlines"'), 'line 7: column bid is "-1"'),
        (changed(0, bid="1,234"), "--decimal"),
        (SEMICOLONS.replace(".", ",").replace("1,25", "1.250"), 'line 7: column price is "1.250"'),
        (changed(0, click="2"), 'column click is "2"'),
        (changed(0, position="1.5"), 'column position is "1.5"'),
        (changed(0, position="0"), "positions count from 1"),
        (changed(3, position="1"), "line 5: column ad_id is empty"),
        (changed(0, time="2025-03-23 10:00:00 CST"), "column time is"),
        (changed(0, time="45739.5"), "column time is"),
        (changed(0, time="infinity"), "column time is"),
        (changed(0, time="25/03/04"), "--date-format"),
        (changed(0, query="a\0"), "NUL"),
        (LOG.replace("weather", "rain, snow"), "line 5: the row does not have the 13 cells"),
        (LOG[:-30], "line 7: the row does not have the 13 cells"),
        (LOG.replace("weather", '"cheap" tv'), "line 5: .*--no-quotes"),
        ("\n" + JSON_LINES.replace('"s2"', '"s2'), "line 5: this is not a whole JSON object"),
        ("\n" + JSON_LINES.replace("1.25", '"x"'), 'line 7: column price is "x"'),
        (frame().assign(bid=-1.0).to_parquet(), "row 1: column bid .* first of 6 bad rows"),
        (SPELLINGS["parquet"][:-20], "Cannot read"),
        (SPELLINGS["gzip"][:-20], "cut short"),
        (LOG.replace("red", "rosé").encode("cp1252"), "--encoding"),
        (without("click"), "no column click.*--column click=THEIRS"),
        (LOG.replace("pctr", "BID"), "two columns for bid"),
        (HEADER, "no data rows"),
        ("", "is empty"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_bad_input_is_named(content, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"prise": "bid"}}, "Did you mean 'price'"),
        ({"columns": {"price": "cost"}}, "no column 'cost'"),
        ({"timezone": "Mars/Olympus"}, "--timezone"),
        ({"date_format": "%Q"}, "--date-format"),
        ({"format": "kdd"}, "kdd2012"),
    ],
)
def test_bad_options_are_named(options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(saved(tmp_path), **options)


def test_bad_rows_can_be_set_aside(clean, tmp_path):
    path = saved(tmp_path, changed(4, bid="=1+1").replace("weather", "rain, snow"))
    assert read(path, bad_rows=tmp_path / "bad.csv") == [*clean[:3], clean[5]]
    value, shape = csv.DictReader((tmp_path / "bad.csv").read_text().splitlines())
    assert (value["place"], json.loads(value["row"])["bid"]) == (f"line 6 of {path}", "=1+1")
    assert (shape["place"], json.loads(shape["row"])[:3]) == (f"line 5 of {path}", "s2,")
    assert not any(cell[0] in "=+-@" for row in (value, shape) for cell in row.values())
    with pytest.raises(UserError, match="would overwrite"):
        read(path, bad_rows=path)


def test_only_columns_known_before_the_click_are_kept_unasked(tmp_path):
    more = {"Keyword ID": "k", "depth": "2", "conversion_id": "c", "dwell": "9", "weather": "rain"}
    path = saved(tmp_path, as_csv([row | more for row in records()]))
    row = read(path, columns={"weather": "weather"})[0]
    assert list(row.items())[13:] == [("keyword_id", "k"), ("depth", "2"), ("weather", "rain")]


KDD = "0\t1\t14340390157469404125\t7\t3\t2\t1\t50\t4\t5\t6\t0\n2\t3\t99\t8\t3\t2\t2\t50\t4\t5\t6\t11\n"
KDD_HEADER = "click,impression,url_hash,ad_id,advertiser_id,depth,position,query_id,keyword_id,title_id,"


def test_both_kdd_layouts_are_told_from_their_content(tmp_path):
    first, second = read(saved(tmp_path, KDD))
    assert (first["url_hash"], first["query"], first["user_id"]) == ("14340390157469404125", "50", None)
    assert (second["click"], second["impressions"], second["user_id"]) == (2, 3, "11")
    with_header = f"{KDD_HEADER}description_id,user_id\n\n" + KDD.replace("\t", ",")
    assert read(saved(tmp_path, with_header)) == [first, second]
    assert read(saved(tmp_path, "Title" + "\t" * 11 + "\n" + KDD)) == [first, second]


def test_a_bad_first_kdd_row_is_not_taken_for_a_title(tmp_path):
    with pytest.raises(UserError, match='line 1: column click is "x"'):
        read(saved(tmp_path, "x" + KDD[1:]))


words = st.text(st.sampled_from("aN07 ,;|\t\n\"'\\=<{é"), min_size=1).filter(
    lambda text: text == text.strip() and text != r"\N"
)


@settings(max_examples=25)
@given(st.lists(st.tuples(words, st.floats(0, 1e6)), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_text_and_number_survive(tmp_path_factory, cells, separator):
    rows = [records()[0] | {"query": query, "bid": repr(bid)} for query, bid in cells]
    path = saved(tmp_path_factory.mktemp("any"), as_csv(rows, delimiter=separator))
    assert [(row["query"], row["bid"]) for row in read(path)] == cells


@settings(max_examples=120)
@given(
    st.lists(st.tuples(st.integers(0, len(LOG)), st.integers(0, 30), DAMAGE), min_size=1, max_size=3), ENDINGS
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, edits, ending):
    content = LOG.encode()
    for start, length, inserted in edits:
        content = content[:start] + inserted + content[start + length :]
    try:
        rows = read(saved(tmp_path_factory.mktemp("damaged"), content, f"log.{ending}"))
    except UserError as error:
        assert "log." in str(error)
    else:
        assert len(rows) <= len(content.splitlines())
