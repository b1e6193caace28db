import json
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import psycopg2
import pytest

from exploration.errors import UserError
from exploration.services import postgres, postgres_programs
from exploration.services.processes import is_alive, wait_until

START = [sys.executable, "-c", "from exploration.services.postgres import *; print(database_url())"]


def ask(sql):
    with closing(psycopg2.connect(postgres.database_url())) as connection, connection:
        cursor = connection.cursor()
        cursor.execute(sql)
        return cursor.fetchone()[0]


def server():
    return psutil.Process(int((postgres.private().data / "postmaster.pid").read_text().split()[0]))


def test_only_its_owner_can_reach_it(own_home):
    assert ask("SHOW listen_addresses") == ""
    assert ask("SHOW fsync") == ask("SHOW synchronous_commit") == "on"
    assert postgres.private().sockets.stat().st_mode & 0o077 == 0


def test_the_users_own_server_is_used_and_its_password_is_not_shown(own_home, monkeypatch, cli):
    url = "postgresql+psycopg2://me:hunter2@/ads?host=/nowhere&password=hunter2"
    monkeypatch.setenv("EXPLORATION_DATABASE_URL", url)
    assert postgres.database_url() == url
    assert "hunter2" not in cli("status").stdout + cli("status", "--json").stdout
    assert not (own_home / "postgres").exists()


def test_several_first_uses_at_once_share_one_server(own_home):
    users = [subprocess.Popen(START, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert {user.communicate(timeout=120)[0].strip() for user in users} == {postgres.database_url()}
    assert (own_home / "logs/postgres.log").read_text().count("ready to accept connections") == 1


def test_set_up_survives_being_killed(own_home):
    moments = random.Random(1)
    for _ in range(6):
        user = subprocess.Popen(START, start_new_session=True, stdout=subprocess.DEVNULL)
        time.sleep(moments.uniform(0.2, 1.0))
        # Sometimes initdb dies with it, and sometimes it carries on as an orphan.
        moments.choice([os.kill, os.killpg])(user.pid, signal.SIGKILL)
        user.wait()
    assert ask("SELECT count(*) FROM pg_database WHERE datname IN ('exploration', 'airflow')") == 2


def test_a_killed_server_comes_back_with_its_data(own_home):
    ask("CREATE TABLE kept AS SELECT 7 AS seven; SELECT 1")
    killed = server()
    killed.kill()
    assert wait_until(lambda: not is_alive(killed), 30)
    assert ask("SELECT seven FROM kept") == 7


def test_a_pid_file_from_before_a_reboot_harms_no_stranger(own_home):
    cluster = postgres.start()
    pid_file = cluster.data / "postmaster.pid"
    rest = pid_file.read_text().partition("\n")[2]
    assert postgres.stop()
    with subprocess.Popen(["sleep", "120"], **cluster.account) as stranger:
        pid_file.write_text(f"{stranger.pid}\n{rest}")
        assert not postgres.stop()
        assert ask("SELECT 1") == 1
        assert stranger.poll() is None
        stranger.kill()


@pytest.mark.parametrize("name", ["long" * 40, "my data, 'é' $x 100%"])
def test_any_home_will_do(own_home, monkeypatch, cli, name):
    monkeypatch.setenv("EXPLORATION_HOME", str(own_home / name))
    postgres.start()
    psql = shlex.split(json.loads(cli("status", "--json").stdout)["database"]["psql"])
    assert subprocess.check_output([*psql, "-XAtc", "SELECT 6 * 7"], text=True) == "42\n"


def test_a_closed_folder_stays_closed(own_home):
    own_home.parent.chmod(0o700)
    assert ask("SELECT 1") == 1
    assert own_home.parent.stat().st_mode & 0o777 == 0o700


def test_a_server_that_cannot_start_is_named_with_its_log(own_home):
    cluster = postgres.start()
    postgres.stop()
    (cluster.data / "postgresql.auto.conf").write_text("no_such_setting = 1")
    with pytest.raises(UserError, match=r"(?s)postgres did not start.*postgres\.log.*no_such_setting"):
        postgres.start()


@pytest.mark.skipif(not os.getenv("CI"), reason="downloads PostgreSQL, so it runs only where CI is set")
def test_it_is_installed_when_the_machine_has_none(own_home, monkeypatch):
    monkeypatch.setattr(postgres_programs, "_PLACES", ())
    monkeypatch.setattr(postgres_programs.shutil, "which", lambda name: None)
    assert "conda" in ask("SELECT version()")
