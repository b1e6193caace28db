"""The services that `exploration up` starts, with a real scheduler and a real browser."""

import json
import shutil
from contextlib import suppress

import httpx
import psutil
import pytest
import tomli_w
from playwright.sync_api import expect, sync_playwright

from exploration.config.spec import Spec
from exploration.pipeline import experiments
from exploration.pipeline.connection import connect
from exploration.services import airflow_server, stack
from exploration.services.access import HOST
from exploration.services.daemon import Daemon
from exploration.services.processes import is_alive, wait_until
from exploration.storage import trainings
from exploration.storage.database import execute
from tests.airflow.driving import PATIENCE, Run, needs, small

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def enrolled():
    """Two experiments that were enrolled two days before Airflow came up. One's spec no longer loads."""
    for name in ("enrolled", "broken"):
        experiments.start(Spec.parse(small(name, days=5, daily=True)))
    with connect().transaction() as connection:
        for change in (
            "created_at = now() - interval '2 days' WHERE name = 'enrolled'",
            """spec = spec::jsonb || '{"seed": -1}' WHERE name = 'broken' """,
        ):
            execute(connection, f"UPDATE experiments SET {change}")


@pytest.fixture(scope="module")
def services(cli, enrolled):
    try:
        printed = cli("up", AIRFLOW__CORE__EXECUTOR="OfAnotherAirflow").stdout
        status = json.loads(cli("status", "--json").stdout)
        assert status["airflow"]["password"] in printed
        assert status["mlflow"]["url"] in printed
        yield status
    finally:
        for daemon in stack.DAEMONS:
            daemon.stop()


@pytest.fixture
def api(services):
    with airflow_server.client(services["airflow"]["url"], services["airflow"]["password"]) as client:
        yield client


@pytest.fixture
def page(services):
    needs("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        yield page
        browser.close()


def processes():
    return [process for daemon in stack.DAEMONS for process in daemon.processes()]


def history(name):
    with connect().transaction() as connection:
        return trainings.history(connection, experiments.get(name).id)


def test_services_listen_on_loopback_and_keep_their_secrets(services, home):
    listening = set()
    for process in processes():
        # An account may not look into the processes that run tasks, not even its own.
        with suppress(psutil.AccessDenied, psutil.NoSuchProcess):
            listening |= {each.laddr for each in process.net_connections() if each.status == "LISTEN"}
    assert {f"http://{ip}:{port}" for ip, port in listening} == {
        services[name]["url"] for name in ("airflow", "mlflow")
    }
    assert {ip for ip, _ in listening} == {HOST}
    for path in ("airflow", "airflow/access.json", "airflow/passwords.json", "logs"):
        assert (home / path).stat().st_mode & 0o077 == 0
    assert not any(services["airflow"]["password"] in log.read_text() for log in home.glob("logs/*"))


def test_every_plugin_route_needs_the_login(services, api):
    from exploration.airflow.pages import app

    root = services["airflow"]["url"] + "/exploration"
    assert len(app.routes) >= 3
    for route in app.routes:
        url = root + route.path.format(name="nothing") + "?run_id=nothing"
        assert httpx.get(url, trust_env=False).status_code == 401, url
        assert httpx.get(url, cookies={"_token": "stale"}, trust_env=False).status_code in (401, 403), url
        assert "text/html" in api.get(url).headers["content-type"], url
    assert "<script>" not in api.get(f"{root}/run", params={"run_id": "<script>x</script>"}).text


def test_from_the_form_to_the_report_and_mlflow_in_a_browser(services, api, page, cli):
    airflow = services["airflow"]
    page.goto(airflow["url"])
    page.locator("input[name=username]").fill(airflow["user"])
    page.locator("input[name=password]").fill(airflow["password"])
    page.locator("button[type=submit]").click()
    expect(page.get_by_role("link", name="Experiments")).to_be_visible()

    page.goto(f"{airflow['url']}/dags/run_experiment")
    page.get_by_role("button", name="Trigger").first.click()
    form = page.get_by_role("dialog")
    for field, value in {
        "name": "from-the-form",
        "days": "1",
        "searches_per_day": "5000",
        "epsilon": "0.3",
    }.items():
        form.locator(f"input[name=element_{field}]").fill(value)
    form.locator("input[name=element_name]").focus()
    form.get_by_role("button", name="Trigger").click()
    assert wait_until(lambda: Run.all(api, "run_experiment", triggered_by="ui"), PATIENCE, pause=1)
    run = Run.all(api, "run_experiment", triggered_by="ui")[0].ends()
    assert experiments.get("from-the-form").spec.policies["explore"].epsilon == 0.3
    arm = json.loads(cli("report", "from-the-form", "--json").stdout)["arms"]["explore"]

    page.goto(f"{airflow['url']}/dags/run_experiment/runs/{run.id}")
    page.get_by_role("link", name="Report", exact=True).click()
    frame = page.frame_locator("iframe")
    expect(frame.locator("body")).to_contain_text("from-the-form")
    expect(frame.locator(".js-plotly-plot svg").first).to_be_visible()

    page.get_by_role("link", name="Experiments").click()
    row = frame.get_by_role("row").filter(has_text="from-the-form")
    for text in ("finished", "1 of 1", arm["verdict"], f"{arm['metrics']['rpm']['lift']:+.2%}"):
        expect(row).to_contain_text(text)
    row.get_by_role("link").click()
    expect(frame.locator(".js-plotly-plot svg").first).to_be_visible()
    frame.get_by_role("link", name="All experiments").click()
    expect(row).to_contain_text("finished")

    links = run.about(run.tasks("day.retrain")[0], "links")["extra_links"]
    page.goto(links["MLflow run"])
    expect(page.get_by_text("explore day 01").first).to_be_visible()
    page.goto(links["Compare arms in MLflow"])
    expect(page.get_by_text("control day 01").first).to_be_visible()


def test_a_bad_spec_fails_at_once_with_the_message_of_the_cli(api):
    run = Run.of_spec(api, small("mistaken", dayz=3)).ends("failed")
    (start,) = run.tasks("start")
    assert start["try_number"] == 1
    assert "Did you mean" in run.log(start)
    assert "mistaken" not in [experiment.name for experiment in experiments.listed()]


def test_the_schedule_catches_up_missed_days_while_another_experiment_fails(api):
    assert wait_until(lambda: Run.all(api, "daily_cycle"), PATIENCE, pause=1)
    scheduled = Run.all(api, "daily_cycle")[0].ends("failed")
    assert scheduled.get()["run_type"] == "scheduled"
    assert sorted(task["state"] for task in scheduled.tasks("experiment.outcome")) == ["failed", "success"]
    assert experiments.get("enrolled").day == 2

    experiments.delete("broken")
    again = Run.trigger(api, "daily_cycle").ends()
    assert not again.tasks("experiment.trigger")[0]["try_number"]
    experiments.delete("enrolled")


def test_models_wait_for_approval_and_a_cleared_task_resumes_its_day(api, tmp_path):
    model = tmp_path / "ungated.toml"
    gate = dict.fromkeys(("log_loss", "cold_log_loss", "calibration", "cold_calibration"), 100)
    model.write_text(tomli_w.dumps({"learner": "logistic", "gate": gate}))
    run = Run.of_spec(api, small("approved", days=2, approve=True, learning="shared", model=str(model)))
    first = run.reaches("day.approve", "awaiting_input")
    assert experiments.get("approved").day == 0
    run.change(first, "/-1/hitlDetails", chosen_options=["Reject"])
    run.reaches("day.report", "success")

    run.change(run.reaches("day.approve", "awaiting_input"), new_state="failed")
    run.ends("failed")
    failed = {"dag_run_id": run.id, "only_failed": True, "dry_run": False}
    api.post("/dags/run_experiment/clearTaskInstances", json=failed).raise_for_status()
    run.change(run.reaches("day.approve", "awaiting_input"), "/-1/hitlDetails", chosen_options=["Approve"])
    run.ends()

    assert experiments.get("approved").day == 2
    assert [task["try_number"] for task in run.tasks("day.replay")] == [1, 1]
    served = {training.day: training.champion for training in history("approved")}
    assert served == {0: 1, 1: 1, 2: 3}


def test_up_again_starts_only_what_has_died(services, cli):
    before = {daemon.name: set(daemon.processes()) for daemon in stack.DAEMONS}
    leaders = {name: min(members, key=psutil.Process.create_time) for name, members in before.items()}
    assert not cli("up").stderr
    leaders["airflow-scheduler"].kill()
    assert wait_until(lambda: not Daemon("airflow-scheduler").is_running(), 60)
    assert not json.loads(cli("status", "--json").stdout)["airflow"]["running"]

    assert cli("up").stderr == "Starting airflow-scheduler...\n"
    assert json.loads(cli("status", "--json").stdout) == services
    assert not any(map(is_alive, before["airflow-scheduler"]))
    assert [name for name, leader in leaders.items() if not is_alive(leader)] == ["airflow-scheduler"]


def test_a_service_that_fails_is_named_and_down_leaves_nothing(services, cli):
    Daemon("mlflow").stop()
    assert "mlflow did not start. Its log is" in cli("up", code=2, MLFLOW_STATIC_PREFIX="no-slash").stderr
    running = processes()
    cli("down")
    assert not any(map(is_alive, running))
    assert not any(service["running"] for service in json.loads(cli("status", "--json").stdout).values())
