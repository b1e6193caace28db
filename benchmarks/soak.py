"""python -m benchmarks.soak [ROUNDS]: kill -9 at random moments, then check against an undisturbed run.

A round is a new home, killed five times while it sets up and warms up, and five times in each step.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from signal import SIGKILL

from exploration.pipeline.steps import STEPS
from exploration.storage.database import Database
from tests.faults.runs import new_home, spec_file, wait_for
from tests.markets import sql

KILLS = 5
DAYS = 4 * KILLS + 2
SETTING_UP = "starting"
DURATIONS = """
    SELECT step, percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FROM (
        SELECT step, extract(epoch FROM finished_at - lag(finished_at) OVER (ORDER BY finished_at)) AS seconds
        FROM steps) AS timed
    GROUP BY step"""


def done(database):
    return sql("SELECT count(*) FROM steps WHERE day > 0", database)[0][0]


def under_way(finished):
    return STEPS[finished % len(STEPS)]


def kill(process, after):
    time.sleep(after)
    process.kill()
    assert process.wait() == -SIGKILL, process.stderr.read()


def kill_in(step, home, spec, database, after):
    """Returns the step that the kill did fall in."""
    before, process = done(database), home.start("run", spec)
    wait_for(lambda: (finished := done(database)) > before and under_way(finished) == step)
    kill(process, after)
    return under_way(done(database))


def undisturbed(spec):
    """Its numbers, and the seconds that setting up and each step take."""
    with new_home() as home:
        start, process = time.monotonic(), home.start("run", spec)
        database = Database(home.url())
        wait_for(lambda: sql("SELECT 1 FROM experiments", database))
        seconds = {SETTING_UP: time.monotonic() - start}
        assert process.wait() == 0
        return home.numbers("soak"), seconds | dict(sql(DURATIONS, database))


def main():
    rounds, rng, kills = int(sys.argv[1]) if len(sys.argv) > 1 else 2, random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as folder:
        spec = spec_file(folder, "soak", DAYS)
        expected, seconds = undisturbed(spec)
        for _ in range(rounds):
            with new_home() as home:
                # Later each time. What was set up stays, so the last ones may reach day 1.
                for share in sorted(rng.random() for _ in range(KILLS)):
                    kill(home.start("run", spec), share * seconds[SETTING_UP])
                database = Database(home.url())
                kills[SETTING_UP] += KILLS
                for step in STEPS * KILLS:
                    kills[kill_in(step, home, spec, database, rng.uniform(0, seconds[step]))] += 1
                home.run(spec)
                assert home.numbers("soak") == expected
    print(f"{kills.total()} kills, and each home ended with the undisturbed numbers: {dict(kills)}")


if __name__ == "__main__":
    main()
