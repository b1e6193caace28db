import os
import shutil
import tempfile
from pathlib import Path

import pytest

from exploration.services import stack


@pytest.fixture
def own_home(monkeypatch):
    """A home apart from the one that the other tests share, so that its services can be killed."""
    parent = Path(tempfile.mkdtemp(prefix="exploration-"))
    parent.chmod(0o755)
    monkeypatch.setenv("EXPLORATION_HOME", str(parent / "home"))
    yield parent / "home"
    stack.down()
    shutil.rmtree(Path(os.environ["EXPLORATION_HOME"], "postgres").resolve(), ignore_errors=True)
    shutil.rmtree(parent)
