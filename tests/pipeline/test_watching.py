import os
from collections import Counter
from datetime import date

import pytest

from exploration.config.spec import Spec
from exploration.errors import UserError
from exploration.pipeline.watching import Calendar, scan
from exploration.storage.logs import Day
from tests.log_files import saved
from tests.markets import ARMS


def watching(folder, **traffic):
    return Spec.parse({"name": "watching", "traffic": {"watch": str(folder)} | traffic, "arms": ARMS})


def day(searches=100, late=5, arms=("control", "explore")):
    return Day(
        1,
        Counter(
            {"rows": searches, "searches": searches, "last hour": late} | {f"arm {arm}": 1 for arm in arms}
        ),
    )


def calendar(folder, days, **traffic):
    return Calendar(watching(folder, **traffic), {date(2025, 3, at): each for at, each in days.items()})


def test_only_settled_files_with_lasting_names_are_read_in_order_of_arrival(tmp_path):
    for at, name in enumerate(["day.csv", "day-late.csv", "next.csv.part", ".hidden.csv", "_SUCCESS"]):
        os.utime(saved(tmp_path, name=name), (at, at))
    os.utime(saved(tmp_path, "", "empty.csv"), (0, 0))
    saved(tmp_path, name="growing.csv")
    whole, unfinished = scan(watching(tmp_path))
    assert list(whole) == [str(tmp_path / "day.csv"), str(tmp_path / "day-late.csv")]
    assert sorted(unfinished) == ["empty.csv", "growing.csv", "next.csv.part"]


@pytest.mark.parametrize(
    ("later", "reason"),
    [
        ({2: day()}, None),
        ({2: day(late=0), 3: day()}, None),
        ({}, "no rows"),
        ({3: day()}, "no rows"),
        ({2: day(late=0)}, "stop before 23:00"),
        ({2: day(searches=3), 3: day()}, "has 3 searches"),
    ],
)
def test_a_day_is_awaited_until_it_looks_whole_or_is_marked_so(tmp_path, later, reason):
    days = calendar(tmp_path, {1: day()} | later)
    assert reason in days.awaited(2) if reason else days.awaited(2) is None
    (tmp_path / "_2025-03-02.done").touch()
    assert days.awaited(2) is None


def test_day_one_is_the_first_with_a_test_arm_unless_the_spec_says(tmp_path):
    days = {1: day(arms=()), 2: day(arms=["control"]), 3: day(), 4: day(arms=["explor"])}
    assert calendar(tmp_path, days).pre_period() == {-1: date(2025, 3, 1), 0: date(2025, 3, 2)}
    assert calendar(tmp_path, days, start="2025-03-02").pre_period() == {0: date(2025, 3, 1)}
    with pytest.raises(UserError, match=r"'explor' that the spec lacks\. Did you mean 'explore'"):
        calendar(tmp_path, days).check_arms(date(2025, 3, 4))
    with pytest.raises(UserError, match="No row of 2025-03-01 has an arm"):
        calendar(tmp_path, days, start="2025-03-01").check_start()
