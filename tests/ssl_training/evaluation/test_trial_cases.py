import numpy as np

from models.classifier.bundle import Calibration
from ssl_training.evaluation.trial_cases import NamingTrials, TrialCase

CLASSES, KINDS = ["no_event", "bulge", "crevice"], ["bulge", "crevice"]


def trials(right, wrong):
    """Trial cases of a bulge, whose every image gives 88% to the right kind or to the wrong one."""
    logits = [[-9, 2, 0]] * right + [[-9, 0, 2]] * wrong
    cases = [TrialCase("bulge", np.tile(np.float32(each), (64, 1))) for each in logits]
    return NamingTrials(cases, CLASSES, Calibration(1, [1 / 3] * 3), KINDS, KINDS)


def test_the_same_votes_name_a_case_only_if_they_were_seldom_wrong_at_unseen_places():
    assert trials(60, 0).as_json() == {"bulge": {"right": 1, "wrong": 0}}
    assert trials(51, 9).as_json() == {"bulge": {"right": 0, "wrong": 0}}


def test_a_few_places_that_were_all_right_give_less_confidence_than_many():
    assert trials(0, 0).sharpness < trials(6, 0).sharpness < trials(90, 0).sharpness
