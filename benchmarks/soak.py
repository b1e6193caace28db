"""python -m benchmarks.soak [KILLS]: kill -9 at random moments, then check against an undisturbed run."""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter

from exploration.storage.database import Database
from tests.faults.runs import new_home, spec_file
from tests.markets import sql

DAYS = 12


def standing(home):
    """The step that was under way."""
    database = Database(home.url())
    last = sql("SELECT step FROM steps ORDER BY finished_at DESC LIMIT 1", database)
    started = sql("SELECT 1 FROM experiments", database)
    database.engine.dispose()
    following = {"replay": "log", "log": "retrain", "retrain": "report", "report": "replay"}
    return following[last[0][0]] if last else "replay" if started else "set-up or warm-up"


def killed(home, spec, seconds):
    process = home.start("run", spec)
    try:
        _, message = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        return True
    assert process.returncode == 0, message
    return False


def main():
    wanted, rng, kills = int(sys.argv[1]) if len(sys.argv) > 1 else 50, random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as folder:
        spec = spec_file(folder, "soak", DAYS)
        with new_home() as home:
            start = time.monotonic()
            home.run(spec_file(folder, "first", 1))
            first_day = time.monotonic() - start
            home.run(spec)
            expected = home.numbers("soak")
        homes = 0
        while kills.total() < wanted:
            with new_home() as home:
                # Later and later, so that set-up, the warm-up and then the days all get their share.
                for turn in range(min(25, wanted - kills.total())):
                    if not killed(home, spec, first_day * min((turn + 1) / 10, 0.8) * rng.uniform(0.5, 1)):
                        break
                    kills[standing(home) if turn >= 5 else "set-up or warm-up"] += 1
                home.run(spec)
                assert home.numbers("soak") == expected
                homes += 1
    print(f"{kills.total()} kills in {homes} homes, each ending with the undisturbed numbers: {dict(kills)}")


if __name__ == "__main__":
    main()
