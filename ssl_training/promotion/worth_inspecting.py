"""Chooses the open cases whose inspection would teach the model most."""

from typing import Any

from slabwatch.cases.site_terms import SiteTerms
from ssl_training.data.labels import Labels
from ssl_training.training.novelty_fit import as_seen, noise_whitening, novelty_among, variants

MOST_CASES = 3


def worth_inspecting(labels: Labels, terms: SiteTerms) -> list[dict[str, Any]]:
    """Return the id and place of the open cases whose changes are least like any listed defect's.

    Each case that is chosen then counts as listed, so that the next one is unlike it too (farthest-first
    selection). The network's own doubt is no guide, because it is often surest of what it has never seen.
    """
    whitening = noise_whitening(labels)
    known = [variants(place) for place in labels.places if place.signature is not None]
    waiting = {case.id: (case, place) for case, place in labels.unlisted if case.is_open}
    chosen: list[dict[str, Any]] = []
    while waiting and len(chosen) < MOST_CASES:
        novelty = novelty_among(known, whitening)
        unexplained = {name: novelty.fit(as_seen(place))[1][0] for name, (_, place) in waiting.items()}
        case, place = waiting.pop(max(unexplained, key=unexplained.__getitem__))
        known.append(variants(place))
        chosen.append({"case": case.id, "chainage_m": case.chainage_m, "position": terms.position(case)})
    return chosen
