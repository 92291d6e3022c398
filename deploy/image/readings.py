"""Prints an endless stream of simulated pump readings as JSON Lines, with periodic abrupt drift.

``python readings.py [ROWS]`` switches to the next phase every ROWS rows.
"""

import json
import random
import sys
from collections.abc import Iterator
from itertools import count

# Two minutes at the rate that compose.yaml publishes.
PHASE_ROWS = 60_000
FEATURES = ("temperature", "vibration", "pressure", "humidity")
_STANDARD_DEVIATIONS = (2.0, 0.4, 0.2, 8.0)
# An operating mode is a mean for each feature, and a phase is a set of equally likely modes.
_IDLE, _PUMPING, _FLUSHING = (30, 1.5, 1.0, 50), (52, 4.5, 6.0, 50), (32, 7.5, 3.0, 50)
_HEALTHY = (_IDLE, _PUMPING, _FLUSHING)
_OVERHEATED = tuple((temperature + 25, *rest) for temperature, *rest in _HEALTHY)
_FAULTY = (*_HEALTHY, (88, 12.0, 9.0, 50))
_PHASES = (_HEALTHY, _OVERHEATED, _HEALTHY, _FAULTY)


def generate_readings(phase_rows: int = PHASE_ROWS) -> Iterator[dict[str, float]]:
    rng = random.Random(0)
    for row_index in count():
        means = rng.choice(_PHASES[row_index // phase_rows % len(_PHASES)])
        distributions = zip(means, _STANDARD_DEVIATIONS, strict=True)
        values = (round(rng.gauss(mean, deviation), 3) for mean, deviation in distributions)
        yield dict(zip(FEATURES, values, strict=True))


if __name__ == "__main__":
    for reading in generate_readings(*map(int, sys.argv[1:])):
        print(json.dumps(reading))
