from datetime import UTC, timedelta

import pytest

from exploration.config.spec import Spec
from exploration.pipeline import experiments, schedule
from exploration.pipeline.connection import connect
from exploration.storage.experiments import set_day

TRAFFIC = {"searches_per_day": 2000, "ads": 200, "warmup_days": 2}
SPEC = {"name": "calendar", "days": 6, "model": "logistic", "traffic": TRAFFIC, "arms": {"control": {}}}


@pytest.fixture
def experiment():
    yield enrol()
    experiments.delete("calendar")


def enrol(**keys):
    return experiments.start(Spec.parse(SPEC | {"daily": True} | keys))


def due(experiment, days_later):
    today = experiment.created_at.astimezone(UTC).date() + timedelta(days_later)
    return {each.name: each.day for each in schedule.due(today)}.get("calendar")


def finish(experiment, day):
    with connect().transaction() as connection:
        set_day(connection, experiment.id, day)


def test_one_day_is_due_each_date_until_the_end(experiment):
    for day in range(1, 7):
        assert due(experiment, day) == day
        finish(experiment, day)
        assert due(experiment, day) is None
    assert due(experiment, 50) is None


def test_missed_days_stay_due_until_they_are_done(experiment):
    assert due(experiment, 3) == 3
    finish(experiment, 1)
    assert due(experiment, 3) == 3
    assert due(experiment, 4) == 4
    assert due(experiment, 50) == 6


def test_the_first_day_may_be_run_on_the_date_of_enrolment(experiment):
    assert due(experiment, 0) == 1
    assert due(experiment, 1) == 2


def test_a_pause_or_a_late_extension_owes_no_days(experiment):
    assert due(experiment, 1) == 1
    finish(experiment, 1)
    enrol(daily=False)
    assert due(experiment, 2) is None
    enrol()
    assert due(experiment, 20) == 2
    finish(experiment, 6)
    enrol(days=12)
    assert due(experiment, 40) == 7
