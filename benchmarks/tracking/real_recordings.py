"""Measures the tracker and the change detector on the real recordings.

python -m benchmarks.tracking.real_recordings FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from slabwatch.observations.passage import Passage
from tests.support.planted_gains import planted
from tests.support.real_recordings import main_line, speed_errors, trams

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    seen = trams(folder)
    errors, others = speed_errors(folder, seen)
    print(
        "trams' speed errors:",
        [error and f"{error:+.0%}" for error in errors],
        f"and {others} other passages",
    )
    # How much of a tram among cars is masked depends on where the frames fall, so eight offsets are tried.
    shifted = [trams(folder, first_row) for first_row in range(0, 320, 40)]
    for gain in (4, 6):
        hits, tried = np.sum([planted(each, gain) for each in shifted], axis=0)
        print(f"{gain} dB planted on two channels is the strongest change in {hits} of {tried} plantings")
    for passage in main_line(folder):
        if isinstance(passage, Passage):
            print(
                "main line:", passage.start, passage.from_m, passage.to_m, passage.speed_kmh, passage.length_m
            )
