import numpy as np
import pytest

from ssl_training.training.tri_training import NO_LABEL, AcceptedSet, TriTraining


@pytest.mark.parametrize(
    ("last", "error", "offered", "size"),
    [
        (AcceptedSet(), 0.5, 1000, 0),  # no better than the error that stands before the first set
        (AcceptedSet(), 0.0625, 1000, 7),  # 7 × 0.0625 is under 1 × 0.5, and 8 × 0.0625 is not
        (AcceptedSet(), 0.375, 1000, 5),  # the first set is compared with one of 4 images
        (AcceptedSet(0.25, 100), 0.125, 150, 150),
        (AcceptedSet(0.25, 100), 0.125, 1000, 199),
        (AcceptedSet(0.25, 100), 0.125, 100, 0),  # no larger
        (AcceptedSet(0.25, 100), 0.25, 1000, 0),  # no better
        (AcceptedSet(0.25, 100), 0.249, 1000, 0),  # one more image would mean more wrong labels
        (AcceptedSet(0.25, 100), 0, 1000, 1000),
        (AcceptedSet(0, 100), 0, 101, 101),
        (AcceptedSet(0, 100), 0.01, 1000, 0),
    ],
)
def test_a_new_set_is_larger_and_holds_fewer_wrong_labels(last, error, offered, size):
    assert last.size_of_next(error, offered) == size


def test_each_network_is_taught_what_the_other_two_agree_on_as_far_as_they_can_be_trusted():
    classes = np.zeros(16, int)
    on_labelled = np.zeros((3, 16), int)
    on_labelled[1:, 0] = 1  # the teachers of the first network share one mistake in 16
    on_pool = np.array([[0] * 20 + [1] * 20, [1] * 40, [0] * 10 + [1] * 30])
    rounds = TriTraining(40, np.random.default_rng(0))
    assert rounds.next_round(on_labelled, classes, on_pool) == [0, 1, 2]
    first, second, third = rounds.pseudo_labels.tolist()
    assert first[:10] == [NO_LABEL] * 10 and sorted(first) == [NO_LABEL] * 33 + [1] * 7
    assert second == [0] * 10 + [NO_LABEL] * 10 + [1] * 20
    assert third == [NO_LABEL] * 20 + [1] * 20
    assert rounds.next_round(on_labelled, classes, on_pool) == []
    assert rounds.pseudo_labels.tolist() == [first, second, third]
