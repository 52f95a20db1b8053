from dataclasses import replace
from functools import partial

import numpy as np

from slabwatch.position.chainage import EVEN_POSTS, format_position
from slabwatch.site.ledger import DEFECT_KINDS, Entry
from ssl_training.evaluation.caveats import notes, questioned_kinds, shows_kinds_apart
from ssl_training.evaluation.cross_validation import PlacePredictions
from ssl_training.evaluation.metrics import ClassificationMetrics


def mapped(labels, **changes):
    return replace(labels, position=partial(format_position, mapped=True, posts=EVEN_POSTS), **changes)


def test_the_notes_name_the_missing_kinds_and_write_places_as_the_site_does(labels):
    missing, unused = notes(mapped(labels, unused_entries=[Entry("crevice", 1_028_223)]), DEFECT_KINDS)
    assert missing.startswith("No place of bulge, beam_gap is listed")
    assert unused.startswith("Training leaves out the crevice at K1028+223. The fibre")


def test_a_row_is_questioned_only_if_its_place_is_steadily_taken_for_another_defect(labels):
    calls = {100: [1] * 8 + [2] * 2, 200: [1] * 6 + [2] * 4, 300: [0] * 10, 400: [2] * 10}
    places = [PlacePredictions("crevice", at_m, np.eye(3)[each]) for at_m, each in calls.items()]
    assert questioned_kinds(mapped(labels), ClassificationMetrics(labels.classes, places, DEFECT_KINDS)) == [
        "The crevice listed at K0+100 looks like the other places of cracking. Check that its kind is right."
    ]


def test_neither_an_asset_nor_an_old_defect_shows_how_a_new_defect_may_differ():
    new, old = {"places": 4, "appeared": 4}, {"places": 4, "appeared": 0}
    assert shows_kinds_apart({"bulge": new, "crevice": new}, DEFECT_KINDS)
    assert shows_kinds_apart({"bulge": old, "crevice": old}, DEFECT_KINDS)
    assert not shows_kinds_apart({"bulge": new, "crevice": old}, DEFECT_KINDS)
    assert not shows_kinds_apart({"bulge": new, "switch": new}, DEFECT_KINDS)
