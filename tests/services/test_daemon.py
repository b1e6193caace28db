import json
import os
import socket
import subprocess

import pytest

from exploration.services.access import HOST, free_port
from exploration.services.daemon import Daemon
from exploration.services.processes import is_alive, wait_until


@pytest.fixture
def daemon(own_home):
    daemon = Daemon("sleeper")
    yield daemon
    daemon.stop()


def test_the_orphans_of_a_killed_daemon_are_stopped(daemon):
    daemon.start(["sh", "-c", "sleep 120; true"], os.environ)
    assert wait_until(lambda: len(daemon.processes()) == 2, 30)
    leader, child = sorted(daemon.processes(), key=lambda process: os.getsid(process.pid) != process.pid)
    leader.kill()
    assert wait_until(lambda: not daemon.is_running(), 30)
    assert is_alive(child)
    assert daemon.stop()
    assert not is_alive(child)


def test_a_record_from_before_a_reboot_harms_no_stranger(daemon, own_home):
    assert not daemon.stop()
    with subprocess.Popen(["sleep", "120"], start_new_session=True) as stranger:
        (own_home / "run/sleeper.json").write_text(json.dumps({"pid": stranger.pid}))
        assert not daemon.is_running()
        assert not daemon.stop()
        assert stranger.poll() is None
        stranger.kill()


def test_changed_settings_are_noticed(daemon):
    daemon.start(["sleep", "120"], os.environ, {"port": 1})
    assert daemon.runs_with({"port": 1})
    assert not daemon.runs_with({"port": 2})


def test_a_port_is_kept_unless_it_is_taken():
    port = free_port()
    assert free_port(port) == port
    assert free_port(port, taken=[port]) != port
    with socket.create_server((HOST, port)):
        assert free_port(port) != port


def test_down_and_status_start_nothing(own_home, cli):
    assert cli("down").stdout == "Nothing was running.\n"
    assert [service["running"] for service in json.loads(cli("status", "--json").stdout).values()] == [
        False
    ] * 3
    assert not own_home.exists()
