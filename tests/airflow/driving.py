"""Drives a running Airflow through its REST API."""

import os
import shutil

import pytest
import tomli_w

from exploration.services.processes import wait_until

PATIENCE = 600


def needs(program):
    if not shutil.which(program):
        (pytest.fail if os.getenv("CI") else pytest.skip)(f"{program} is not installed")


def small(name, days=1, **keys):
    traffic = {"searches_per_day": 4000, "ads": 300, "warmup_days": 2}
    arms = {"control": {"policy": "none"}, "explore": {"policy": "ucb", "epsilon": 0.5}}
    return {"name": name, "days": days, "model": "logistic", "traffic": traffic, "arms": arms} | keys


def run_by_cli(cli, folder, spec):
    (folder / "spec.toml").write_text(tomli_w.dumps(spec))
    cli("run", folder / "spec.toml")


def place(task):
    """Which pass of the loop a task belongs to."""
    return {key: task[key] for key in ("region_id", "region_index") if task.get(key) is not None}


class Run:
    def __init__(self, api, dag, run_id):
        self.api, self.dag, self.id = api, dag, run_id
        self.path = f"/dags/{dag}/dagRuns/{run_id}"

    @classmethod
    def trigger(cls, api, dag, **conf):
        answer = api.post(f"/dags/{dag}/dagRuns", json={"logical_date": None, "conf": conf})
        assert answer.is_success, answer.text
        return cls(api, dag, answer.json()["dag_run_id"])

    @classmethod
    def of_spec(cls, api, spec):
        return cls.trigger(api, "run_experiment", spec=tomli_w.dumps(spec))

    @classmethod
    def all(cls, api, dag, **fields):
        listed = api.get(f"/dags/{dag}/dagRuns", params={"order_by": "id"}).json()["dag_runs"]
        return [cls(api, dag, run["dag_run_id"]) for run in listed if fields.items() <= run.items()]

    def get(self, path="", **params):
        answer = self.api.get(self.path + path, params=params)
        assert answer.is_success, answer.text
        return answer.json()

    def tasks(self, task_id=None):
        tasks = self.get("/taskInstances")["task_instances"]
        return [task for task in tasks if task_id in (None, task["task_id"])]

    def about(self, task, what):
        """One of a task's own resources, such as its links."""
        return self.get(f"/taskInstances/{task['task_id']}/{what}", **place(task))

    def change(self, task, what="", **body):
        path = f"{self.path}/taskInstances/{task['task_id']}{what}"
        answer = self.api.patch(path, params=place(task), json=body)
        assert answer.is_success, answer.text

    def log(self, task):
        return str(self.about(task, f"logs/{task['try_number']}")["content"])

    def reaches(self, task_id, state):
        """Waits for a task to be in this state, and returns it."""

        def found():
            return [task for task in self.tasks(task_id) if task["state"] == state]

        wait_until(lambda: found() or self._has_ended(), PATIENCE, pause=1)
        assert found(), self._troubles()
        return found()[0]

    def ends(self, state="success"):
        wait_until(self._has_ended, PATIENCE, pause=1)
        assert self.get()["state"] == state, self._troubles()
        return self

    def _has_ended(self):
        return self.get()["state"] in ("success", "failed")

    def _troubles(self):
        return [
            (task["task_id"], task["state"], self.log(task)[-3000:] if task["state"] == "failed" else "")
            for task in self.tasks()
        ]
