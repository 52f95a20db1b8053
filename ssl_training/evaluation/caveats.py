"""What a site's labels can and cannot show, in words for the reader of an evaluation or a bundle."""

from collections.abc import Collection

from ssl_training.data.folds import APART_M, judged_kinds
from ssl_training.data.labels import Labels

ENOUGH_PLACES = 4


def describe_kinds(labels: Labels) -> dict[str, dict[str, int]]:
    """Each kind's places, and how many of them appeared after the baseline."""
    by_kind = {kind: [p for p in labels.places if p.kind == kind] for kind in labels.classes[1:]}
    return {
        kind: {"places": len(places), "appeared": sum(place.signature is not None for place in places)}
        for kind, places in by_kind.items()
    }


def notes(labels: Labels, defect_kinds: Collection[str]) -> list[str]:
    """What a reader must know before trusting the figures."""
    kinds, said = describe_kinds(labels), []
    for kind, counts in kinds.items():
        if kind not in judged_kinds(labels):
            said.append(f"{kind} has too few places to judge: it takes two, {APART_M:g} m or more apart.")
        elif counts["places"] < ENOUGH_PLACES:
            said.append(
                f"{kind} has too few places to judge well: {counts['places']} of {ENOUGH_PLACES} wanted."
            )
    if old := [kind for kind, counts in kinds.items() if kind in defect_kinds and not counts["appeared"]]:
        said.append(
            f"No place of {', '.join(old)} was seen to appear after the baseline. A defect that was"
            " always there is hard to tell from the fibre's coupling, so new ones will seldom be named."
        )
    return said + [
        f"The {entry.kind} listed at {entry.chainage_m:g} m is left out: that track is not heard,"
        " or too few trains have passed while it was there."
        for entry in labels.unseen
    ]
