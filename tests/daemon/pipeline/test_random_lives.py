"""Seeded random months on two tracks: defects come and go, and people give verdicts, right or wrong.

The trains' evidence is made up, so that many lives fit in seconds. The case rules and the store are real.
"""

import json
import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from daemon.pipeline.case_updates import CaseUpdater
from slabwatch.cases.actions import CaseActions
from slabwatch.cases.defect_rules import Finding
from slabwatch.cases.tally import TrainEvidence
from slabwatch.errors import SlabwatchError
from slabwatch.position.track_map import UNMAPPED
from slabwatch.site.state import SiteState
from slabwatch.store.cases import alerts_after, cases
from slabwatch.store.database import Store
from tests.support.simulated_weeks import START, quiet_logs, site_in

PLACE_M, TRAINS, HEADWAY_S, SETTLED_TRAINS = 400.0, 900, 1600, 60
WATCHED = "state", "kind", "track", "confirmed", "needs_attention", "priority"


class Life:
    """One place on two tracks, with a stand-in for the detector that finds any change not yet accepted."""

    def __init__(self, seed, site, store):
        self.chance, self.store = random.Random(seed), store
        self.state, self.actions = SiteState(site, store), CaseActions(site, store, "engineer")
        self.updater = CaseUpdater(site, store, self.state, publish=False)
        self.size_db, self.accepted_db = {1: 0, -1: 0}, {1: 0, -1: 0}
        self.seen, self.time, self.causes = [], START, 0

    def train(self):
        self.time += HEADWAY_S
        track = self.chance.choice((1, -1))
        change_db = self.chance.gauss(self.size_db[track], 1.2)
        support = {"change": min(max(change_db / 1.5 - 1, -1), 1)}
        evidence = TrainEvidence(self.time, track, support, change_db, {})
        if self.chance.random() < 0.1:
            evidence = TrainEvidence(self.time, track, {}, None, {})
        self.seen = [*self.seen, evidence]
        shown = sum(each.direction == track and bool(each.support) for each in self.seen)
        is_found = shown >= 4 and self.size_db[track] > self.accepted_db[track]
        findings = [Finding("change", PLACE_M, PLACE_M - 3, PLACE_M + 3, 3.5, 0, tuple(self.seen[-16:]))]
        scan = SimpleNamespace(section=0, track_map=UNMAPPED, by_fibre=False)
        assessment = SimpleNamespace(
            train=SimpleNamespace(scan=SimpleNamespace(track=track)),
            findings=findings * is_found,
            evidence_at=lambda *_: evidence,
        )
        self.updater.follow_time(self.time)
        self.updater.follow_scan(scan, assessment, self.state.knowledge.context(self.time, (0, 1000)), None)
        self.updater.save()

    def change_track(self):
        size_db = self.chance.choice((0, 7, 7, 12))
        for track in self.chance.choice(((1,), (-1,), (1, -1))):
            self.size_db[track], self.accepted_db[track] = size_db, min(self.accepted_db[track], size_db)
        self.seen, self.causes = [], self.causes + 1

    def give_verdict(self):
        case = self.chance.choice(cases(self.store)[-3:])
        verdict, *details = self.chance.choice(
            [
                ("acknowledge",),
                ("shelve", self.time + 1e5),
                ("confirm", "bulge"),
                ("dismiss",),
                ("mark_repaired",),
                ("reopen",),
            ]
        )
        try:
            getattr(self.actions, verdict)(case.id, *details)
        except SlabwatchError:
            assert case in cases(self.store)
            return
        self.causes += 1
        if verdict in ("dismiss", "reopen", "mark_repaired"):
            for track in (case.sole_track,) if case.sole_track else (1, -1):
                self.accepted_db[track] = self.size_db[track] * (verdict == "dismiss")
        self.state.knowledge = replace(self.state.knowledge, cases=cases(self.store))


@pytest.mark.parametrize("seed", range(12))
def test_no_defect_is_lost_no_storm_arises_and_every_change_is_announced(tmp_path, seed):
    quiet_logs()
    site = site_in(tmp_path, tracks={"down": "increasing", "up": "decreasing"})
    with Store(site.state_dir) as store:
        store.db.execute("PRAGMA synchronous = OFF")
        life, seq, told, events, quiet = Life(seed, site, store), 0, {}, [], 0
        for _ in range(TRAINS):
            quiet, roll = quiet + 1, life.chance.random()
            if roll < 0.008:
                life.change_track()
                quiet = 0
            elif roll < 0.02 and life.state.knowledge.cases:
                life.give_verdict()
                quiet = 0
            life.train()
            seq, new = alerts_after(store, seq)
            events += map(json.loads, new)
            told |= {event["subject"]: event["data"] for event in events[len(events) - len(new) :]}
            known = life.state.knowledge.cases
            for case in known[-4:]:
                shown = case.as_json(site.terms)
                assert [shown[key] for key in WATCHED] == [told[case.id][key] for key in WATCHED]
            for track in (1, -1):
                own = [case for case in known if case.is_open and case.track in (None, track)]
                assert len(own) <= 1, "a defect has two cases"
                if quiet >= SETTLED_TRAINS and life.size_db[track] > life.accepted_db[track]:
                    assert own, "a defect has no case"
    assert len({event["id"] for event in events}) == len(events)
    assert len(events) <= 4 * life.causes, Counter(event["data"]["change"] for event in events)
