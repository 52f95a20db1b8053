"""A site with a long past, written straight into its store: by default, a year of 50 km with 2,000 cases.

Nothing is detected here. Each case is made up, and the daily record and the scores are drawn to agree with
it, so the site serves to try and to time what reads the store. A daemon can run on it.
"""

import time
from dataclasses import dataclass
from datetime import timedelta
from math import inf

import numpy as np

from slabwatch.cases import defect_rules
from slabwatch.cases.case import ARCHING, Case, case_id
from slabwatch.cases.defect_rules import Finding
from slabwatch.cases.lifecycle import transition
from slabwatch.cases.system_faults import CUT, SILENCE, Fault
from slabwatch.cases.tally import CHANGE, TrainEvidence
from slabwatch.observations.passage import Passage, passage_id
from slabwatch.observations.scan import Scan
from slabwatch.observations.scores import Scores
from slabwatch.position.chainage import FRAGMENT_M, SECTION_M
from slabwatch.site.config import load_site
from slabwatch.site.state import SiteState
from slabwatch.store import daily_record, detector_state
from slabwatch.store.cases import Change, announce, save_case
from slabwatch.store.database import Store
from slabwatch.store.facts import LEARNING_BASIS, LearningBasis
from slabwatch.store.passages import add_passage
from slabwatch.store.planned_work import add_work
from slabwatch.store.scans import add_scan
from slabwatch.times import DAY_S, local, midnight
from tests.support.processes import write_site

START_M = 100_000
FRAGMENTS = SECTION_M // FRAGMENT_M
TRACKS = (1, -1)
FIRST_TRAIN_S, SERVICE_S = 6 * 3600, 17 * 3600
DEAF_M = 700
"""Thirty metres of fibre are deaf this far into the line, and again every 7 km."""
TRAIN_NOISE_DB = 0.8
KINDS = ("crevice", "cracking", "bulge", "beam_gap")
PEOPLE = ("day shift", "night shift", "工务段")
FATES = {"held": 0.4, "failed": 0.07, "dismissed": 0.2, "cleared": 0.33}
"""The share of defects that are repaired at once, repaired twice, dismissed, or gone by themselves."""


@dataclass
class Defect:
    """A made-up change of the track. `track` is None if both tracks have it."""

    chainage_m: float
    track: int | None
    size_db: float
    onset: float
    end: float = inf
    case: Case | None = None


class LongHistory:
    """Writes the site into `folder`. Its `config`, `site`, `defects` and `faults` say what was written.

    Scans are kept for the last `scan_days` only, as after pruning. `keys` go into site.yaml.
    """

    def __init__(
        self, folder, *, km=50, days=365, cases=2000, scan_days=1, trains_a_day=108, now=None, seed=0, **keys
    ):
        self.km, self.now, self.trains_a_day = km, now or time.time(), trains_a_day
        self._rng = np.random.default_rng(seed)
        self.config = self._write_files(folder, keys)
        self.site = load_site(self.config)
        today = local(self.now, self.site.timezone).date()
        self.days = [midnight(today - timedelta(ago), self.site.timezone) for ago in reversed(range(days))]
        self.defects, self.faults = [], []
        with Store(self.site.state_dir) as self._store:
            state = SiteState(self.site, self._store, unattended=True)
            self._map, self._knowledge = state.maps.current, state.knowledge
            with self._store.transaction():
                self._add_faults(max(2, cases // 50))
                self._add_arches(cases // 25)
                self._add_defects(cases - len(self.faults) - cases // 25)
                for day in self.days:
                    self._add_day(day, keeps_scans=day >= self.days[-min(scan_days + 1, days)])
                work_m = START_M + 400
                add_work(
                    self._store, work_m, work_m + 100, self.now + DAY_S, self.now + 2 * DAY_S, "depot", ""
                )
                LEARNING_BASIS.write(self._store, LearningBasis(state.maps.version, 1, True))

    def _write_files(self, folder, keys):
        named = {"name": "north", "timezone": "Asia/Shanghai", "simulated": True}
        named |= {"tracks": {"down": "increasing", "up": "decreasing"}}
        config = write_site(folder, **named | {"ledger": "ledger.csv", "track_map": "ties.csv"} | keys)
        length_m = self.km * SECTION_M
        (folder / "ties.csv").write_text(
            f"fibre_m,chainage_m\n0,{START_M}\n{length_m},{START_M + length_m}\n"
        )
        rows = ["kind,from_m,to_m,slab,note"]
        for at_m in range(START_M, START_M + length_m, 5000):
            rows += [f"tunnel,{at_m + 1100},{at_m + 1900},,Xishan", f"switch,{at_m + 300},,,"]
            rows += [f"crevice,{at_m + 1500},,L{at_m // 6 + 250},seen on foot"]
        (folder / "ledger.csv").write_text("\n".join(rows))
        return config

    def _announce(self, case, change, at, who=None, note=""):
        announce(self._store, case, Change(case.id, at, change, who, note), False, self.site.terms)

    def _add_faults(self, count):
        """Add one cut of the far half of the fibre, which lasts three days, and many short silences."""
        cut_at, cut_m = self.days[len(self.days) // 3], START_M + self.km * SECTION_M / 2
        faults = [(Fault(CUT, cut_at, "The fibre is cut.", **Fault.beyond(cut_m, 1)), 3 * DAY_S)]
        for at in self._rng.uniform(self.days[0], self.now - DAY_S, count - 1).tolist():
            faults.append((Fault(SILENCE, at, "No rows have arrived."), float(self._rng.uniform(60, 7200))))
        for fault, seconds in faults:
            case = fault.as_case(self.site.name, True, self._map.version)
            self._announce(case, "raised", fault.time)
            transition(case, "cleared", fault.time + seconds)
            self._announce(case, "cleared", case.closed_at)
            self.faults.append(case)

    def _add_arches(self, count):
        for _ in range(count):
            at = float(self._rng.uniform(self.days[0], self.now))
            at_m = START_M + float(self._rng.uniform(20, self.km * SECTION_M - 20))
            name, track = case_id(self.site.name, ARCHING, at), int(self._rng.choice(TRACKS))
            case = Case(
                name, self.site.name, "geometry", ARCHING, at, at, at_m, at_m - 3, at_m + 3, 1, True, ""
            )
            case.track, case.detail = track, {"track": self.site.tracks.name(track)}
            case.detail["growth_mm"] = round(float(self._rng.uniform(1, 4.5)), 2)
            self._announce(case, "raised", at)
            if at + 40 * DAY_S < self.now:
                transition(case, "repaired", at + 40 * DAY_S)
                self._announce(case, "repaired", case.closed_at, PEOPLE[1])

    def _add_defects(self, count):
        rng = self._rng
        for onset in np.sort(rng.uniform(self.days[1], self.now - DAY_S / 2, count)).tolist():
            at_m = START_M + float(rng.uniform(20, self.km * SECTION_M - 20))
            at_m += 60 * (DEAF_M - 10 < (at_m - START_M) % 7000 < DEAF_M + 40)
            size_db = float(3 + rng.exponential(2.5)) * (-1 if rng.random() < 0.05 else 1)
            defect = Defect(at_m, (1, -1, 1, -1, None)[rng.integers(5)], size_db, onset)
            self._live_through(defect, str(rng.choice([*FATES], p=[*FATES.values()])))
            self.defects.append(defect)

    def _trains_after(self, defect, after, count, size_db):
        """Return the evidence of the next trains over a defect, up to the present."""
        today = max(day for day in self.days if day <= after)
        times = [
            (at, track)
            for day in (today, today + DAY_S, today + 2 * DAY_S)
            for at, track in self._timetable(day)
        ]
        own = [(at, track) for at, track in times if at > after and defect.track in (None, track)]
        support = {CHANGE: 1.0 if size_db else -1.0}
        return [
            TrainEvidence(at, track, support, size_db + TRAIN_NOISE_DB * float(self._rng.normal()), {})
            for at, track in own[:count]
        ]

    def _live_through(self, defect, fate):
        """Raise a defect's case, and give it each verdict of its fate that falls before the present."""
        if len(trains := self._trains_after(defect, defect.onset, 8, defect.size_db)) < 8:
            defect.onset -= DAY_S
            trains = self._trains_after(defect, defect.onset, 8, defect.size_db)
        at_m, site = defect.chainage_m, self.site
        finding = Finding(CHANGE, at_m, at_m - 3.5, at_m + 3.5, 2.0, -1)
        case = defect_rules.raise_case(
            site.name, finding, trains, "unknown", True, self._map.version, site.timezone
        )
        case.id = case_id(site.name, defect.onset)  # one train may raise two of these at the same metre
        case.structure, case.fibre_m, defect.case = self._knowledge.structure_of(case), at_m - START_M, case
        self._announce(case, "raised", at := case.raised_at)
        steps = {
            "held": ["acknowledged", "confirmed", "repaired"],
            "failed": ["confirmed", "repaired", "repaired"],
            "dismissed": ["acknowledged", "dismissed"],
            "cleared": ["cleared"],
        }[fate]
        for index, step in enumerate(steps):
            if (at := at + DAY_S * float(0.3 + self._rng.exponential(4))) > self.now:
                case.updated_at = max(case.updated_at, self.now - 600)
                return save_case(self._store, case)
            transition(case, step, at, kind=str(self._rng.choice(KINDS)))
            who = None if step == "cleared" else str(self._rng.choice(PEOPLE))
            self._announce(case, step, at, who, "Seen at the slab's joint." if step == "confirmed" else "")
            is_last = index == len(steps) - 1
            if is_last:
                defect.end = at
            left_db = 0 if is_last else 0.9 * defect.size_db
            for train in (
                self._trains_after(defect, at, 2 * self.trains_a_day, left_db) if step == "repaired" else ()
            ):
                if change := defect_rules.check_repair(case, train):
                    self._announce(case, change, at := train.time)
                    break
            if step == "repaired" and not (is_last or case.is_open):
                break
        return None

    def _timetable(self, day):
        """Return the time and the track of each of a day's trains, up to the present."""
        times = (day + FIRST_TRAIN_S + SERVICE_S * n / self.trains_a_day for n in range(self.trains_a_day))
        return [(at, TRACKS[n % 2]) for n, at in enumerate(times) if at < self.now]

    def _add_day(self, day, keeps_scans):
        if not (trains := self._timetable(day)):
            return
        middle_m = START_M + (np.arange(self.km * FRAGMENTS) + 0.5) * FRAGMENT_M
        present = [each for each in self.defects if each.onset < day + DAY_S and each.end > day]
        for track in TRACKS:
            times = np.array([at for at, its_track in trains if its_track == track])
            seen = np.tile(abs((middle_m - START_M) % 7000 - DEAF_M - 15) > 15, (len(times), 1))
            for fault in self.faults:
                if (during := (fault.raised_at <= times) & (times < fault.closed_at)).any():
                    seen[np.ix_(during, middle_m > fault.stretch[0])] = False
            change_db = np.zeros(seen.shape, np.float32)
            for defect in (each for each in present if each.track in (None, track)):
                near = int(defect.chainage_m - START_M) // FRAGMENT_M + np.arange(-1, 2)
                shape = np.clip(1.5 - abs(middle_m[near] - defect.chainage_m) / FRAGMENT_M, 0, 1)
                change_db[:, near] += np.outer(
                    (defect.onset < times) & (times < defect.end), shape * defect.size_db
                )
            if keeps_scans:
                change_db += TRAIN_NOISE_DB * self._rng.standard_normal(seen.shape, np.float32)
                for train in zip(times.tolist(), seen, change_db, strict=True):
                    self._add_train(track, *train)
            if len(times):
                self._add_record(day, track, float(times[-1]), seen, change_db)

    def _add_record(self, day, track, last_time, seen, change_db):
        trains = seen.sum(axis=0, dtype=np.int16)
        mean_db = np.einsum("tf,tf->f", change_db, seen) / np.maximum(trains, 1)
        mean_db += 0.2 * self._rng.standard_normal(len(trains), np.float32)
        steps = np.rint(mean_db / daily_record.STEP_DB) * (trains > 0)
        sections = np.array([steps, trains], "<i2").reshape(2, self.km, FRAGMENTS).swapaxes(0, 1)
        rows = (
            (START_M // SECTION_M + km, round(day), track, 1, self._map.version, last_time, each.tobytes())
            for km, each in enumerate(sections)
            if each[1].any()
        )
        self._store.db.executemany("INSERT INTO daily_record VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def _add_train(self, track, at, seen, change_db):
        if not seen.any():
            return
        ends_m = (START_M, START_M + self.km * SECTION_M)[::track]
        name = passage_id(at, track, ends_m[0])
        passage = Passage(
            name, at, at + 12 * self.km, track, 300, 414, *ends_m, False, True, self._map.version
        )
        add_passage(self._store, Passage(**vars(passage) | {"track": track}))
        fibre_m = (np.arange(len(seen)) + 0.5) * FRAGMENT_M
        level_db = np.where(seen, 60 + 3 * np.sin(fibre_m**2) + change_db, np.nan).astype(np.float32)
        no_model = np.full(FRAGMENTS, np.nan, np.float32)
        for km in range(self.km):
            own, section = slice(km * FRAGMENTS, (km + 1) * FRAGMENTS), START_M // SECTION_M + km
            wide = slice(max(own.start - 20, 0), own.stop + 20)
            scan = Scan(
                name,
                section,
                at,
                track,
                level_db[None, wide],
                fibre_m[wide],
                True,
                self._map,
                True,
                300,
                track,
            )
            scores = Scores(seen[own], np.where(seen[own], change_db[own], np.nan), no_model)
            add_scan(self._store, scan, scores.pack())
            if at > self.now - DAY_S:
                states = np.tile(np.where(seen[own], 0, 2).astype(np.uint8), 2)
                detector_state.save_coverage(self._store, section, at, states.tobytes())
