"""How long commands take to start, beside a Python that does nothing."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import EXPLORATION

SMALL = """
name = "benchmark-startup-{}"
days = 1
traffic = {{ searches_per_day = 10000, ads = 1000 }}
arms = {{ control = {{}}, explore = {{ policy = "ucb" }} }}
"""


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        for turn, label in enumerate(("a small run in a new home", "a second small run")):
            Path(folder, "spec.toml").write_text(SMALL.format(turn))
            print(f"{label}: {seconds(EXPLORATION, 'run', Path(folder, 'spec.toml')):.1f} s")
    commands = {
        "python -c pass": (sys.executable, "-c", "pass"),
        "--help": (EXPLORATION, "--help"),
        "list": (EXPLORATION, "list"),
        "import and first serve": (
            sys.executable,
            "-c",
            "from exploration import serve; serve([1], [0.1], [0])",
        ),
    }
    for label, command in commands.items():
        print(f"{label}: {min(seconds(*command) for _ in range(5)):.2f} s")
    print(f"demo, 14 days: {seconds(EXPLORATION, 'demo'):.0f} s")


if __name__ == "__main__":
    main()
