from dataclasses import replace

import numpy as np

from models.parameters import DEFAULTS
from models.preprocessing.grid import origin_m
from models.saved_state import pack, unpack
from models.section_scorer import SectionScorer
from slabwatch.cases.defect_rules import Finding
from slabwatch.site.knowledge import Context
from tests.support.made_up_section import HEADWAY_S, START, Section, bump


class LoudSpotDetector:
    """The least that a detector can be: it reports any point that is 15 dB above its baseline."""

    name, state_version = "loud spot", 1

    def __init__(self, section, bands, parameters):
        self._first_m, self._trains = origin_m(section), np.zeros(1)

    def state(self):
        return {"trains": self._trains}

    def step(self, step):
        self._trains += 1
        rise_db = np.nan_to_num(step.scan.relative_db[0])
        at_m = self._first_m + int(rise_db.argmax())
        return None, [Finding(self.name, at_m, at_m, at_m, 5, 0)] if rise_db.max() > 15 else []

    def forget(self, points):
        pass

    def readiness(self):
        return None


def test_a_new_detector_needs_only_its_own_class():
    section = Section(detectors=[LoudSpotDetector])
    section.run(20)
    [assessment] = section.run(1, bump(300, 20, 3))
    [finding] = assessment.findings
    assert (finding.detector, round(finding.chainage_m, -1)) == ("loud spot", 300) and finding.trains
    assert [part.name for part in section.scorer.parts] == ["scorer", "loud spot"]


def test_an_assessment_is_not_altered_by_later_trains():
    section = Section()
    assessment = section.run(100)[-1]
    before = assessment.evidence_at(400, 0)
    section.run(30, bump(400, 9))
    assert before.support and assessment.evidence_at(400, 0) == before


def test_saved_state_carries_on_exactly_and_state_of_another_shape_is_refused():
    section, restarted = Section(), SectionScorer(0, 1)
    section.run(100)
    for old, new in zip(section.scorer.parts, restarted.parts, strict=True):
        assert unpack(pack(old), new)
    scan = section.next_scan(bump(400, 5))
    assert restarted.step(scan, Context()).scores.pack() == section.scorer.step(scan, Context()).scores.pack()
    assert not unpack(pack(section.scorer), SectionScorer(0, 3)) and not unpack(b"damaged", restarted)


def test_a_train_recalled_after_a_restart_gives_the_images_that_it_gave_when_it_was_scored():
    section = Section()
    section.run(100)
    section.run(30, bump(400, 8))
    scan = section.next_scan(bump(400, 8))
    scored = section.scorer.step(scan, Context()).train.scan.planes(raw=False)
    section.run(10, bump(400, 8))
    section.scorer.recall(scan, Context())
    recalled = section.scorer._recent[0][-1].scan.planes(raw=False)
    assert np.sqrt(np.nanmean((recalled - scored) ** 2)) < 0.5 and recalled[1, 0, 500] > 5


def test_normalising_alone_gives_the_images_that_scoring_gives_through_a_defect_and_its_repair():
    section, normaliser = Section(), SectionScorer(0, 1)
    for train in range(200):
        scan = section.next_scan(bump(400, 8) * (100 <= train < 150))
        repair = [((385, 415), START + 150.5 * HEADWAY_S)] * (train >= 150)
        context = Context(repairs=repair, claimed_repairs=repair)
        scored = section.scorer.step(scan, context).train.scan.planes(raw=False)
        np.testing.assert_array_equal(normaliser.normalise(scan, context).planes(raw=False), scored)
        if train == 149:
            assert scored[1, 0, 500] > 4


def test_the_parameters_object_is_what_tunes_it():
    impatient = replace(DEFAULTS, baseline=replace(DEFAULTS.baseline, warm_up_trains=5))
    usual, quick = Section(), Section(parameters=impatient)
    assert [np.isfinite(each.run(14)[-1].scores.change_db).all() for each in (usual, quick)] == [False, True]
