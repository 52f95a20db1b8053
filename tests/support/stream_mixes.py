"""Random mixes of the faults of real streams, sent over a socket, recorded and replayed with a 12 dB defect.

A trial passes if the defect is raised, or lies on track that `coverage` shows as not monitored.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field

import numpy as np

from daemon.replay import replay
from ingest.files.recorder import Recorder
from ingest.stream.subscriber import Subscriber
from simulator.effects import STILL
from simulator.folded_fibre import folded_rows, folded_ties
from simulator.line import Feature, make_line
from simulator.nuisances import Downpour
from simulator.publisher import Publisher
from simulator.stream_faults import StreamFaults
from simulator.traffic import Scene, Train
from slabwatch.reporting.coverage import coverage
from slabwatch.site.config import Source
from slabwatch.store.cases import cases
from slabwatch.store.database import Store
from tests.support.faulty_streams import RATE_HZ, START, TRAIN_S
from tests.support.simulated_weeks import site_in

LENGTH_M, SPACING_M = 600, 4
TRACKS = {"down": "increasing", "up": "decreasing"}
IDLE_TURNS = 100
"""After the last row is sent, it counts as lost once the subscriber has waited for it this many times."""


@dataclass(frozen=True)
class Mix:
    """One line's defect and faults. The faults of the traffic and the noise begin with the defect."""

    seed: int
    defect_m: float = 300.0
    defect_width_m: float = 7.0
    is_on_far_track: bool = False
    headway_s: float = 600.0
    healthy_trains: int = 48
    defective_trains: int = 40
    samples: StreamFaults | None = None
    were_samples_always_faulty: bool = False
    floor_rise_db: float = 0.0
    drowned_of_five: int = 0
    """How many of every five trains of each track pass during a burst of noise as loud as they are."""
    is_far_track_closed: bool = False
    stamps: dict = field(default_factory=dict)
    far_decimation: int = 1
    """The far half of the fibre is a second region, with only one channel in this many."""
    legs: int = 1
    is_mapped: bool = False

    def __str__(self):
        usual, faults = asdict(Mix(-1)), asdict(self.samples or StreamFaults())
        chosen = asdict(self) | {"samples": {name: size for name, size in faults.items() if size}}
        return str({name: value for name, value in chosen.items() if value and value != usual[name]})


def random_mix(seed):
    """Draw a mix in which each fault is present about one time in four."""
    rng = np.random.default_rng(seed)

    def some(**values):
        return {name: value for name, value in values.items() if rng.random() < 0.25}

    samples = some(
        hum_db=int(rng.integers(5, 36)),
        common_mode_db=int(rng.integers(5, 31)),
        axle_load_turns=round(rng.uniform(0.3, 3), 1),
        slip_size=round(10 ** rng.uniform(0, 1.7)),
        gain_db=int(rng.integers(5, 36)),
        wraps=True,
    )
    return Mix(
        seed,
        defect_m=round(rng.uniform(60, LENGTH_M - 60), 1),
        defect_width_m=int(rng.choice((7, 12))),
        is_on_far_track=bool(rng.random() < 0.5),
        headway_s=int(rng.choice((300, 600, 2400))),
        samples=StreamFaults(hum_hz=float(rng.choice((16.7, 50, 60))), **samples) if samples else None,
        were_samples_always_faulty=bool(rng.random() < 0.5),
        is_mapped=bool(rng.random() < 0.5),
        **some(
            floor_rise_db=int(rng.integers(10, 26)),
            drowned_of_five=int(rng.integers(2, 5)),
            is_far_track_closed=True,
            stamps=[{"stamp_step_s": 1}, {"stamp_step_s": 0.001}, {"stamp_jitter_s": 0.08}][rng.integers(3)],
            far_decimation=int(rng.choice((2, 5))),
            legs=2,
        ),
    )


@dataclass(frozen=True)
class Trial:
    """What came of one mix. `outcome` is "raised", "not monitored" or "missed"."""

    outcome: str
    passages: int
    at_defect: list
    elsewhere: list
    system_kinds: list
    coverage: object
    """The coverage of the defect's track."""


def trial(mix, folder):
    line = make_line(
        mix.seed,
        length_m=LENGTH_M,
        channels=LENGTH_M // SPACING_M,
        features=(),
        slack=False,
        deaf=False,
        effects=STILL,
    )
    track = -line.near_direction if mix.is_on_far_track else line.near_direction
    defect = Feature("plain", mix.defect_m, width_m=mix.defect_width_m, gain_db=12, track=track)
    settings = {"tracks": TRACKS}
    if mix.is_mapped:
        ties = folded_ties(line, mix.legs)
        np.savetxt(folder / "ties.csv", ties, "%.1f", ",", header="fibre_m,chainage_m", comments="")
        settings["track_map"] = "ties.csv"
    site = site_in(folder, **settings)
    files = _recorded_from_a_socket(mix, line, line.with_features([defect]), folder / "rows")
    with Store(site.state_dir) as store:
        passages = replay(site, store, files)["passages"]
        found, covered = cases(store), coverage(store, START, site.terms.tracks).of(site.terms.tracks, track)
    # With no map, each leg of a folded fibre shows the defect at its own fibre distance.
    places_m = np.array([mix.defect_m, 2 * LENGTH_M - SPACING_M - mix.defect_m])
    defects = [case for case in found if case.origin == "das"]
    at_defect = [case for case in defects if np.abs(places_m - case.chainage_m).min() < 20]
    if any(case.is_open for case in at_defect):
        outcome = "raised"
    else:
        outcome = "missed" if covered.at(mix.defect_m)[0] == "monitored" else "not monitored"
    elsewhere = [case for case in defects if case not in at_defect]
    system_kinds = [case.kind for case in found if case.origin == "system"]
    return Trial(outcome, passages, at_defect, elsewhere, system_kinds, covered)


def _recorded_from_a_socket(mix, line, defective, folder):
    """Publish the mix's rows as an interrogator would, and return the files that were recorded of them."""
    last = mix.legs * line.channels - 1
    half = line.channels // 2
    sent = np.r_[0:half, half : last + 1 : mix.far_decimation]
    regions = [
        {"roiStart": 0, "roiEnd": half - 1, "roiDec": 1},
        {"roiStart": half, "roiEnd": int(sent[-1]), "roiDec": mix.far_decimation},
    ]
    numbers = range(mix.healthy_trains + mix.defective_trains)
    blocks = (
        (time_ns, rows[:, sent])
        for part in (
            _blocks(mix, line, numbers[: mix.healthy_trains], is_later=False),
            _blocks(mix, defective, numbers[mix.healthy_trains :], is_later=True),
        )
        for time_ns, rows in part
    )
    layout = {"channels": len(sent), "rate_hz": RATE_HZ, "spacing_m": SPACING_M, "rows_per_message": 50}
    with (
        Publisher(**layout, **mix.stamps, header={"roiTable": regions}, timeout_s=300) as publisher,
        Subscriber(Source(endpoint=publisher.endpoint)) as subscriber,
        Recorder(folder, 10**10) as recorder,
        ThreadPoolExecutor(1) as pool,
    ):
        sending = pool.submit(publisher.publish, blocks, None)
        idle_turns = 0
        while idle_turns < IDLE_TURNS and not (sending.done() and sending.result().rows == recorder.rows):
            received = subscriber.receive()
            idle_turns += sending.done() and not received
            for rows in received:
                recorder.add(rows)
        assert sending.result().rows == recorder.rows
    return recorder.paths


def _blocks(mix, line, numbers, is_later):
    """Simulate these trains back to back, which is quick, and date each one's rows by the timetable."""
    first_s, trains, noise = START + TRAIN_S * numbers[0], [], []
    for number in numbers:
        start, direction = START + TRAIN_S * number, (-1) ** number
        if not (is_later and mix.is_far_track_closed and direction != line.near_direction):
            trains.append(Train(start + 4, direction, 300, 200))
        if is_later:
            is_drowned = number // 2 % 5 < mix.drowned_of_five
            noise.append(Downpour(0, start, TRAIN_S, 35 if is_drowned else mix.floor_rise_db))
    faults = mix.samples if is_later or mix.were_samples_always_faulty else None
    options = {"legs": mix.legs, "seed": mix.seed, "rate_hz": RATE_HZ, "faults": faults}
    scene = Scene(tuple(trains), tuple(noise))
    for time_ns, rows in folded_rows(line, scene, first_s, TRAIN_S * len(numbers), **options):
        number = int((time_ns / 1e9 - START) // TRAIN_S)
        yield time_ns + round(number * (mix.headway_s - TRAIN_S) * 1e9), rows
