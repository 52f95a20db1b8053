import numpy as np
import pytest

from slabwatch.site.ledger import Entry
from ssl_training.data.thinning import MAX_SCANS, WEEK_S, Thinning

WEEKLY_TRAINS = 378


@pytest.mark.parametrize("first", [0, 41, 600])
@pytest.mark.parametrize(("sections", "weeks"), [(2, 52), (40, 12), (40, 52), (40, 156)])
def test_about_the_most_scans_are_kept_wherever_the_line_lies(first, sections, weeks):
    thinning = Thinning(sections * weeks * WEEKLY_TRAINS, weeks * WEEK_S, ())
    times = (np.arange(weeks) + 0.5) * WEEK_S
    kept = sum(thinning.keeps(section, time) for section in range(first, first + sections) for time in times)
    assert kept * WEEKLY_TRAINS == pytest.approx(MAX_SCANS, rel=0.2)


def test_scans_are_needed_up_to_a_sections_last_kept_week_and_no_further():
    labels = Entry("switch", 3500), Entry("bulge", 5500, repaired=40 * WEEK_S)
    thinning, times = Thinning(40 * 52 * WEEKLY_TRAINS, 52 * WEEK_S, labels), (np.arange(52) + 0.5) * WEEK_S
    for section in range(40):
        last_kept = max((time for time in times if thinning.keeps(section, time)), default=0)
        assert [thinning.needs(section, time) for time in times] == list(times <= last_kept)
    assert thinning.keeps(3, times[-1]) and thinning.keeps(5, times[39])
