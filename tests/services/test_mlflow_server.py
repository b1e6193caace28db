import json

from exploration.services import mlflow_server


def test_a_relative_store_is_the_same_file_for_the_services(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///runs.db")
    assert mlflow_server.is_needed()
    assert mlflow_server.store_uri() == f"sqlite:///{tmp_path}/runs.db"


def test_the_users_own_server_is_shown_without_its_password(cli):
    status = cli("status", "--json", MLFLOW_TRACKING_URI="https://me:hunter2@mlflow.invalid/")
    assert json.loads(status.stdout)["mlflow"] == {"running": None, "url": "https://mlflow.invalid"}
