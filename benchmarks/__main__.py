"""python -m benchmarks [NAME ...]: by default, those that measure speed, each in its own process and home."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import EXPLORATION

SPEED = ("serving", "startup", "cycle", "scale", "report", "importing")

for name in sys.argv[1:] or SPEED:
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory(prefix="exploration-") as home:
        Path(home).chmod(0o755)
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("EXPLORATION_", "MLFLOW_"))}
        environment["EXPLORATION_HOME"] = home
        try:
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], env=environment, check=True)
        finally:
            down = [EXPLORATION, "down"]
            subprocess.run(down, env=environment, stdout=subprocess.DEVNULL, check=False)
