import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.command import EXPLORATION

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def home():
    """Every test shares one throwaway home, and so one real Postgres and one MLflow store."""
    # Not under pytest's own folder: Postgres, when the tests run as root, could not see into it.
    folder = Path(tempfile.mkdtemp(prefix="exploration-"))
    folder.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("EXPLORATION_", "MLFLOW_TRACKING"))]:
            if name != "EXPLORATION_TEST_DATA":
                patch.delenv(name)
        patch.setenv("EXPLORATION_HOME", str(folder))
        yield folder
        if any(folder.iterdir()):
            subprocess.run([EXPLORATION, "down"], check=True, capture_output=True)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def cli():
    """Runs the installed command, and checks its exit code."""

    def run(*arguments, code=0, cwd=None, **environment):
        done = subprocess.run(
            [EXPLORATION, *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=cwd,
            env=os.environ | environment,
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the repository."""
    folder = os.environ.get("EXPLORATION_TEST_DATA")
    if not folder:
        pytest.skip("EXPLORATION_TEST_DATA is not set")
    return Path(folder)
