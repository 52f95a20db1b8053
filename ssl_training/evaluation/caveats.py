"""The warnings in an evaluation or a bundle about results for which the site's ledger lists too few
places.
"""

from collections.abc import Collection

from ssl_training.data.folds import APART_M, kinds_to_hold_out
from ssl_training.data.labels import Labels

ENOUGH_PLACES = 4
"""A kind with fewer places than this gets a warning that its figures are unreliable."""


def describe_kinds(labels: Labels) -> dict[str, dict[str, int]]:
    """For each kind, count its places, and those of them that were seen to appear."""
    by_kind = {kind: [place for place in labels.places if place.kind == kind] for kind in labels.classes[1:]}
    return {
        kind: {"places": len(places), "appeared": sum(place.signature is not None for place in places)}
        for kind, places in by_kind.items()
    }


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
    sentences += [
        f"The {place.kind} listed at {place.chainage_m:g} m is left out, as no change shows there."
        " It may be older than the monitoring, or too faint for the change detector."
        for place in labels.unchanged
    ]
    return sentences + [
        f"The {entry.kind} listed at {entry.chainage_m:g} m is left out: the fibre does not hear that track,"
        " or too few trains have passed while it was there."
        for entry in labels.unused_entries
    ]
