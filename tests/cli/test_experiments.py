import json
import tomllib

from exploration.config.spec import Spec

SMALL = """
name = "{name}"
days = {days}
traffic = {{ source = "{source}", searches_per_day = 5000, ads = 500, warmup_days = 2 }}
arms.control.policy = "none"
arms.explore.policy = "ucb"
"""
METRICS = ("rpm", "ppc", "ctr", "cy", "nfp")


def spec_file(folder, name, source="default", days=2):
    (folder / f"{name}.toml").write_text(SMALL.format(name=name, source=source, days=days))
    return folder / f"{name}.toml"


def test_run_report_list_delete(cli, tmp_path):
    printed = cli("run", spec_file(tmp_path, "typed"), cwd=tmp_path).stdout
    assert all(
        word in printed for word in ("RPM", "PPC", "CTR", "CY", "NFP", "f(t)", "simulated", "typed.html")
    )
    assert [path.name for path in tmp_path.iterdir()] == ["typed.toml"]
    report = json.loads(cli("report", "typed", "--json").stdout)
    assert (report["days"], report["control"]) == (2, "control")
    assert sum(arm["searches"] for arm in report["arms"].values()) == 10_000
    assert "typed" in cli("list").stdout
    assert "Did you mean 'typed'" in cli("delete", "typo", code=2).stderr
    cli("delete", "typed")
    assert "typed" not in cli("list").stdout


def test_init_writes_the_defaults_and_never_overwrites(cli, tmp_path):
    cli("init", cwd=tmp_path)
    written = Spec.read(tmp_path / "experiment.toml")
    arms = {
        name: {"policy": arm["policy"]}
        for name, arm in tomllib.loads((tmp_path / "experiment.toml").read_text())["arms"].items()
    }
    bare = Spec.parse({"name": written.name, "arms": arms})
    assert written.policies == bare.policies
    assert written.model_dump(exclude={"arms"}) == bare.model_dump(exclude={"arms"})
    assert "File exists" in cli("init", cwd=tmp_path, code=2).stderr


def test_a_bad_spec_gives_one_line_and_changes_nothing(cli, tmp_path):
    (tmp_path / "bad.toml").write_text('name = "bad"\ndayz = 3')
    done = cli("run", tmp_path / "bad.toml", code=2, EXPLORATION_HOME=str(tmp_path / "home"))
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert not (tmp_path / "home").exists()
    (tmp_path / "asks.toml").write_text('name = "asks"\napprove = true\n[arms.control]')
    assert "run it from there" in cli("run", tmp_path / "asks.toml", code=2).stderr
    assert "Did you mean 'deep'" in cli("run", spec_file(tmp_path, "lost", "deeep"), code=2).stderr


def test_an_unreachable_database_gives_one_line_without_its_password(cli, tmp_path):
    url = f"postgresql://me:hunter2@/db?host={tmp_path}"
    message = cli("run", spec_file(tmp_path, "offline"), code=2, EXPLORATION_DATABASE_URL=url).stderr
    assert message.startswith("Error: Cannot use the database")
    assert len(message.splitlines()) == 1
    assert "hunter2" not in message


def test_a_week_on_the_real_log(cli, data, tmp_path):
    cli("import", data / "kdd2012/training_sample_10k.txt", "--format", "kdd2012", "--name", "soso")
    report = json.loads(cli("run", spec_file(tmp_path, "real", "soso", days=7), "--json").stdout)
    assert (report["evidence"], report["days"]) == ("fitted", 7)
    assert any("Bids are assumed" in line for line in report["assumptions"])
    assert all(report["arms"]["explore"]["metrics"][key]["value"] > 0 for key in METRICS)
    assert len(report["models"]) == 2 * 8
