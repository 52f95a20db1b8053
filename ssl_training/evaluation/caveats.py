"""The warnings in an evaluation or a bundle about what the site's ledger lacks, or may have wrong."""

from collections.abc import Collection, Sequence

import numpy as np

from slabwatch.site.knowledge import LISTED_M
from slabwatch.site.ledger import DEFECT_KINDS, Entry
from ssl_training.data.folds import APART_M, kinds_to_hold_out
from ssl_training.data.labelled_places import LabelledPlace
from ssl_training.data.labels import Labels
from ssl_training.evaluation.metrics import ClassificationMetrics

MISTAKEN_SHARE = 0.75
"""A listed kind is questioned if this share of the place's held-out images are taken for one other kind."""
ENOUGH_PLACES = 4
"""A kind with fewer places than this gets a warning that its figures are unreliable."""


def describe_kinds(labels: Labels) -> dict[str, dict[str, int]]:
    """For each kind, count its places, and those of them that were seen to appear."""
    by_kind = {kind: [place for place in labels.places if place.kind == kind] for kind in labels.classes[1:]}
    return {
        kind: {"places": len(places), "appeared": sum(place.signature is not None for place in places)}
        for kind, places in by_kind.items()
    }


def shows_kinds_apart(kinds: dict[str, dict[str, int]], defect_kinds: Collection[str]) -> bool:
    """Whether places that `describe_kinds` has counted can teach a model how kinds of defect differ.

    A model that has seen only one kind takes any change for that kind, and its ledger cannot reveal that.
    """
    listed = [counts for kind, counts in kinds.items() if kind in defect_kinds]
    return len([counts for counts in listed if counts["appeared"]] or listed) > 1


def notes(labels: Labels, defect_kinds: Collection[str]) -> list[str]:
    """The sentences that warn a reader of kinds with too few places, and of entries that were left out."""
    kinds = describe_kinds(labels)
    sentences = []
    for kind, counts in kinds.items():
        if kind not in kinds_to_hold_out(labels):
            sentences.append(
                f"{kind} has too few places to judge: list at least two, {APART_M:g} m or more apart."
            )
        elif counts["places"] < ENOUGH_PLACES:
            sentences.append(
                f"{kind} has too few places to judge well: it has {counts['places']},"
                f" and a reliable figure takes {ENOUGH_PLACES}."
            )
    if old := [kind for kind, counts in kinds.items() if kind in defect_kinds and not counts["appeared"]]:
        sentences.append(
            f"No place of {', '.join(old)} was seen to appear. A defect that was"
            " always there is hard to tell from the way the fibre is fixed at that spot (its coupling),"
            " so the model will seldom name new defects of that kind."
        )
    absent = [kind for kind in DEFECT_KINDS if kind in defect_kinds and kind not in kinds]
    if absent and shows_kinds_apart(kinds, defect_kinds):
        sentences.append(
            f"No place of {', '.join(absent)} is listed, so such a defect may be given the name of a listed"
            " kind that it resembles."
        )
    left_out: dict[str, Sequence[LabelledPlace | Entry]] = {
        f"No change shows within {LISTED_M:g} m. The chainage may be wrong, or the defect may be older than"
        " the monitoring, or too faint for the change detector": labels.unchanged,
        "The fibre does not hear that track, or too few trains have passed there since the `found` date"
        " and before the `repaired` date": labels.unused_entries,
    }
    for cause, rows in left_out.items():
        if places := ", ".join(f"the {row.kind} at {labels.position(row.chainage_m)}" for row in rows):
            sentences.append(f"Training leaves out {places}. {cause}.")
    return sentences


def questioned_kinds(labels: Labels, held_out: ClassificationMetrics) -> list[str]:
    """A sentence for each listed defect that a model which was not trained on it takes for another kind."""
    sentences = []
    for place in held_out.predictions:
        calls = np.bincount(place.logits.argmax(axis=1))
        called = held_out.classes[calls.argmax()]
        is_other_defect = called != place.kind and {called, place.kind} <= {*held_out.defect_kinds}
        if is_other_defect and calls.max() >= MISTAKEN_SHARE * calls.sum():
            sentences.append(
                f"The {place.kind} listed at {labels.position(place.chainage_m)} looks like the other places"
                f" of {called}. Check that its kind is right."
            )
    return sentences
