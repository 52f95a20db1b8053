"""The change detector, through a section's scorer and with no store or simulator."""

from dataclasses import replace

import numpy as np
import pytest

from models.parameters import DEFAULTS
from slabwatch.site.knowledge import Context
from tests.support.made_up_section import CHAINAGE_M, Section, bump, field


def commissioned(bands=1, **options):
    section = Section(bands=bands, **options)
    assert first_finding(section.run(120)) == (None, None)
    return section


def first_finding(assessments):
    """The number of trains that it took, and the finding."""
    found = ((count, each.findings[0]) for count, each in enumerate(assessments, 1) if each.findings)
    return next(found, (None, None))


@pytest.mark.parametrize("bands", [1, 3])
def test_a_rise_is_found_in_its_place_with_the_trains_that_showed_it(bands):
    section = commissioned(bands)
    onset = section.now
    trains, finding = first_finding(section.run(10, bump(400, 6)))
    assert 4 <= trains <= 6 and finding.chainage_m == pytest.approx(400, abs=2)
    shown = [each.change_db for each in finding.trains if each.time > onset]
    assert len(shown) == trains and len(finding.trains) <= trains + 3
    assert np.mean(shown) == pytest.approx(6, abs=1.5)


def test_three_trains_find_nothing_however_loud():
    section = commissioned()
    assert first_finding(section.run(3, bump(400, 30)) + section.run(40)) == (None, None)


def test_a_rise_in_one_band_is_found_and_measured_in_that_band():
    _, finding = first_finding(commissioned(3).run(12, np.outer([0, 0, 1], bump(400, 7))))
    assert finding.band == 2


def test_nothing_is_found_while_a_place_warms_up():
    section = Section()
    assert first_finding(section.run(6) + section.run(20, bump(400, 8))) == (None, None)


def test_an_accepted_rise_is_found_again_only_when_it_grows():
    section = commissioned()
    section.run(12, bump(400, 6))
    dismissed = Context(accepted=[((380, 420), section.now)])
    assert first_finding(section.run(60, bump(400, 6), dismissed)) == (None, None)
    assert first_finding(section.run(12, bump(400, 13), dismissed))[1].chainage_m == pytest.approx(400, abs=3)


def test_a_rise_under_an_open_case_never_fades_into_the_baseline():
    section = commissioned()
    under_case = Context(under_cases=[(390, 410)], open_cases=[(395, 405)])
    last = section.run(400, bump(400, 6), under_case)[-20:]
    assert np.mean([each.evidence_at(400, 0).change_db for each in last]) == pytest.approx(6, abs=1)


def test_held_track_gives_no_evidence_either_way():
    held = commissioned().run(10, bump(400, 10), Context(held=[((350, 450), "planned work")]))
    assert first_finding(held) == (None, None) and held[-1].evidence_at(400, 0).support == {}


def test_a_new_pattern_over_the_whole_section_is_no_finding_and_does_not_alter_a_defects_size():
    section = commissioned()
    under_case = Context(under_cases=[(390, 410)], open_cases=[(395, 405)])
    section.run(80, bump(400, 6), under_case)
    for _ in range(6):
        assessments = section.run(100, bump(400, 6) + field(section.rng, 2), under_case)
        assert first_finding(assessments) == (None, None)
        assert np.mean([each.evidence_at(400, 0).change_db for each in assessments[20:]]) == pytest.approx(
            6.5, abs=1.2
        )


def test_a_drop_is_found_as_one():
    trains, finding = first_finding(commissioned().run(10, bump(400, -6)))
    assert trains <= 6 and finding.detector == "drop"


def test_growth_too_slow_for_the_library_is_found_in_the_daily_means():
    section = commissioned()
    section.run(500)
    for days in np.arange(0, 20, 0.25):
        if finding := first_finding(section.run(14, bump(400, 0.2 * days)))[1]:
            break
    assert finding.detector == "decay" and finding.chainage_m == pytest.approx(400, abs=2) and 0.2 * days < 3


def test_a_smaller_budget_of_false_cases_needs_more_trains():
    sections = (
        commissioned(parameters=replace(DEFAULTS, false_cases_per_km_year=each)) for each in (100, 0.001)
    )
    eager, wary = (first_finding(section.run(60, bump(400, 2.5)))[0] for section in sections)
    assert eager < wary


def test_a_dismissed_rise_that_has_long_gone_hides_no_later_defect():
    section = commissioned()
    section.run(12, bump(400, 6))
    dismissed = Context(accepted=[((380, 420), section.now)])
    assert first_finding(section.run(30, bump(400, 6), dismissed)) == (None, None)
    assert first_finding(section.run(1500, 0.0, dismissed)) == (None, None)
    assert first_finding(section.run(12, bump(400, 6), dismissed))[1].chainage_m == pytest.approx(400, abs=3)


@pytest.mark.parametrize("spacing_m", [1, 5])
def test_a_fibre_that_is_rough_from_channel_to_channel_is_not_masked(spacing_m):
    section = Section()
    section.coupling_db += section.rng.normal(0, 2.5, len(section.coupling_db))
    for _ in range(200):
        scan = section.next_scan(section.rng.normal(0, 1, len(section.coupling_db)))
        scan = replace(scan, level_db=scan.level_db[:, ::spacing_m], axis_m=scan.axis_m[::spacing_m])
        last = section.scorer.step(scan, Context())
    assert np.isnan(last.train.scan.track_db).mean() < 0.02 and not last.blind.any()


def test_a_defect_that_came_with_a_restart_is_found_once_later_restarts_show_that_it_lasts():
    section, found = commissioned(), []
    for restart in range(14):
        assessments = section.run(200, field(section.rng, 1.5, 2) + bump(400, 6) * (restart >= 8))
        found += [(restart, round(each.chainage_m, -1)) for one in assessments for each in one.findings]
    assert found and found[0][0] >= 8 and {at_m for _, at_m in found} == {400}


def test_a_state_that_recurs_is_remembered_after_its_scans_have_left_the_library():
    section = commissioned()
    rain_db = field(section.rng, 2.5)
    for _ in range(3):
        section.run(40, rain_db)
        section.run(300)
    trains, finding = first_finding(section.run(12, rain_db + bump(400, 6)))
    assert trains <= 8 and finding.chainage_m == pytest.approx(400, abs=3)


def test_a_growing_defect_keeps_its_size_and_leaves_nothing_behind_when_it_goes():
    section, under_case = commissioned(), Context(under_cases=[(390, 410)], open_cases=[(395, 405)])
    section.run(500)
    for days in np.arange(0, 40, 0.5):
        last = section.run(27, bump(400, 0.25 * days), under_case)
    assert np.mean([each.evidence_at(400, 0).change_db for each in last]) == pytest.approx(10.5, abs=1.5)
    section.run(60, context=under_case)
    assert first_finding(section.run(500)) == (None, None)


def test_a_wide_defect_is_one_finding():
    findings = [each.findings for each in commissioned().run(30, bump(400, 5, 40)) if each.findings]
    assert len(findings[-1]) == 1 and findings[-1][0].to_m - findings[-1][0].from_m > 30


def test_a_finding_just_beyond_the_section_is_placed_where_this_section_will_judge_its_case():
    _, finding = first_finding(commissioned().run(10, bump(1003, 6)))
    assert 999 < finding.chainage_m < 1000 and finding.from_m < 1003 < finding.to_m


def test_the_end_of_the_fibre_raises_nothing_when_drift_uncovers_it_again_after_the_line_has_changed():
    beyond_the_end, at_the_end = (np.where(end_m > CHAINAGE_M, np.nan, 0) for end_m in (100, 106))
    section = Section()
    section.run(120, beyond_the_end)
    changed_db = field(section.rng, 1.5) + bump(102, 6)
    section.run(200, at_the_end + changed_db)
    assert first_finding(section.run(80, beyond_the_end + changed_db)) == (None, None)
