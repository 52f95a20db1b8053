"""Makes one size of simulated input: python -m benchmarks.breadth.inputs FOLDER SIZE SEED

`new/` is a site that has only a ledger and a geometry reference. `past/` also has years of passages and
closed cases, and `old/` has gained scans, an inspection and a model besides. `facts.json` holds the ids and
sizes that the commands need as arguments, and is written last to show that the input is complete. The large
input copies its model from the folder `small` beside its own.
"""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml

from ingest.files.recorder import Recorder
from ingest.rows import Layout, Rows
from simulator.line import Line, make_line
from simulator.rows import simulate_rows
from simulator.tapping import tap_scene
from simulator.traffic import timetable
from slabwatch.cases.defect_rules import Finding, raise_case
from slabwatch.cases.lifecycle import Trigger, transition
from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import SPLICE, Fault
from slabwatch.cases.tally import TrainEvidence
from slabwatch.observations.passage import Passage, passage_id
from slabwatch.position.track_map import TrackMap
from slabwatch.site.config import Site
from slabwatch.site.users import add_user
from slabwatch.store.cases import Change, announce
from slabwatch.store.database import Store
from slabwatch.store.maps import follow_file
from slabwatch.store.passages import add_passage
from slabwatch.store.planned_work import add_work
from ssl_training.promotion.registry import versions
from tests.support.labelled_sites import PAPER_TRAINS, appearing
from tests.support.simulated_weeks import START, Weeks, day

NAME = "line"
STEPS = 4
TAP_RATE_HZ = 500.0
HEADWAY_S = 1600


@dataclass(frozen=True)
class Size:
    """How much of each kind of data an input holds."""

    channels: int
    trains: int
    earlier_passages: int
    closed_cases: int
    km: int
    arches: int


SIZES = {"small": Size(750, 540, 0, 10, 10, 10), "large": Size(9000, PAPER_TRAINS, 40_000, 3000, 315, 400)}


def slabwatch(folder: Path, *words: object) -> None:
    """Run a Slabwatch command in a folder, and exit with its message if it fails."""
    command = [sys.executable, "-m", "slabwatch", *map(str, words)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def write_scans(folder: Path, size: Size, seed: int) -> Line:
    """Write scans.npz for a line on which defects appear, and return the line."""
    weeks = Weeks(make_line(seed, channels=size.channels, features=()), timetable(seed, START, 40), 3)
    weeks = replace(weeks, trains=weeks.trains[: size.trains]).plus(*appearing(weeks, seed, 3, (2.5, 4)))
    weeks.scans().write(folder / "scans.npz")
    return weeks.line


def write_taps(folder: Path, size: Size, seed: int) -> None:
    """Write the recording of a tap test, and the table of its chainages."""
    line = make_line(seed, channels=size.channels, deaf=False, slack=False)
    places_m = [50, 500, 1000, 1450]
    layout = Layout.even(TAP_RATE_HZ, line.channels, line.spacing_m)
    scene, seconds = tap_scene(line, seed, START, places_m, trains=1)
    with Recorder(folder / "taps", 1 << 32) as recorder:
        for first_ns, rows in simulate_rows(line, scene, START, seconds, rate_hz=TAP_RATE_HZ):
            recorder.add(Rows(layout, first_ns, rows))
    (folder / "taps.csv").write_text("".join(f"{cell}\n" for cell in ("chainage_m", *places_m)))


def add_case(store: Store, track_map: TrackMap, time: float, chainage_m: float, end: Trigger | None) -> str:
    """Store a case with two weeks of evidence, close it in the state `end` if given, and return its id."""
    evidence = [TrainEvidence(time - 43_200 * back, 1, {"change": 1}, 5, {}) for back in range(28, -1, -1)]
    finding = Finding("change", chainage_m, chainage_m - 3, chainage_m + 3, 2, 0)
    case = raise_case(NAME, finding, evidence, "unknown", True, track_map.version)
    announce(store, case, Change(case.id, time, "raised", None, ""), publish=False, terms=SiteTerms())
    if end:
        transition(case, end, time)
        if case.repair and time < START:
            case.repair.outcome, case.repair.judged_at = "borne_out", time
        announce(store, case, Change(case.id, time, end, None, ""), publish=False, terms=SiteTerms())
    return case.id


def add_past(store: Store, track_map: TrackMap, size: Size, seed: int) -> None:
    """Store the passages and closed cases of the years before the first scan."""
    rng = np.random.default_rng(seed)
    for back in range(size.earlier_passages, 0, -1):
        start = START - back * HEADWAY_S
        direction = (-1) ** back
        from_m, to_m = (0, 1500)[::direction]
        fields = start, start + 25, direction, 250.0, 200.0, from_m, to_m, False, True, track_map.version
        add_passage(store, Passage(passage_id(start, direction, from_m), *fields))
    for time in np.sort(rng.uniform(day(-730), day(-2), size.closed_cases)).tolist():
        add_case(
            store, track_map, time, rng.uniform(0, 1500), "repaired" if rng.random() < 0.1 else "cleared"
        )


def add_present(store: Store, track_map: TrackMap) -> dict[str, object]:
    """Store two cases, planned work, a user and a splice for the commands to act on, and return their ids.

    They are all dated after the last scan.
    """
    detail = {"added_m": 20.0, "since": day(41)}
    splice = Fault(SPLICE, day(41), "", detail=detail, **Fault.beyond(1400, 1))
    case = replace(
        splice.as_case(NAME, True, track_map.version), fibre_m=float(track_map.fibre(np.array(1400)))
    )
    announce(store, case, Change(case.id, day(41), "raised", None, ""), publish=False, terms=SiteTerms())
    add_user(store.folder, "li", "a first password")
    work = add_work(store, 100, 200, day(41), day(9999), "crew", "")
    repaired = add_case(store, track_map, day(41), 900, "repaired")
    return {"case": add_case(store, track_map, day(41), 700, None), "repaired": repaired, "work": work.id}


def make(folder: Path, size: Size, seed: int) -> None:
    """Write one whole input into the folder."""
    new = folder / "new"
    old = folder / "old"
    for each in (new, folder / "inbox"):
        each.mkdir(parents=True)
    line = write_scans(folder, size, seed)
    write_taps(folder, size, seed)
    slabwatch(folder, "simulate", "geometry", ".", "--km", size.km, "--arches", size.arches, "--seed", seed)
    summer = (folder / "summer.csv").rename(folder / "inbox" / "2026-08-01.csv")
    line.write_ledger(new / "ledger.csv")
    line.write_ties(new / "ties.csv")
    site = {"name": NAME, "ledger": "ledger.csv", "track_map": "ties.csv", "simulated": True, "device": "cpu"}
    site |= {"source": {"endpoint": "ipc://rows"}, "training": {"steps": STEPS}}
    (new / "site.yaml").write_text(yaml.safe_dump(site))
    slabwatch(new, "geometry", "reference", folder / "winter.csv")

    shutil.copytree(new, old)
    with Store(old / "state") as store:
        track_map = follow_file(store, Site(name="breadth", track_map=old / "ties.csv")).current
        with store.transaction():
            add_past(store, track_map, size, seed)
    shutil.copytree(old, folder / "past")
    with Store(old / "state") as store:
        slabwatch(old, "replay", folder / "scans.npz")
        slabwatch(old, "geometry", "detect", summer, "-c", "site.yaml")
        if size == SIZES["small"]:
            slabwatch(old, "train")
        else:  # a model's size does not depend on the site's history, so the small site's will do
            shutil.copytree(folder.parent / "small/old/state/models", old / "state/models")
        [model] = versions(old / "state")
        slabwatch(old, "models", "promote", model, "--force")
        with store.transaction():
            facts = add_present(store, track_map)
    slabwatch(old, "backup", folder / "backup")
    facts |= vars(size) | {"seed": seed, "model": model, "days": round(size.trains / 54)}
    facts |= {
        "day": day(2),
        "place": round(line.features[0].chainage_m),
        "taps": " ".join(f"../taps/{path.name}" for path in folder.glob("taps/*.npy")),
    }
    (folder / "facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    make(Path(sys.argv[1]), SIZES[sys.argv[2]], int(sys.argv[3]))
