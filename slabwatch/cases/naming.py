"""Turns the model's mean prediction at a case into the probability that the defect is of each kind.

The mean of the predictions is not that probability. A young case's few trains are noisy. And all the trains
see the same defect, so no number of them settles a defect that lies between two kinds. The shares of the
votes are therefore raised to a power that grows with the number of trains, up to a limit that training
measures on cases at unseen places.
"""

from collections.abc import Mapping

NAMING_PROBABILITY = 0.95
"""A case takes a kind only when that kind is right at least 19 times in 20."""
HALF_SHARPNESS_TRAINS = 8
"""The power reaches half of its limit at this many trains."""
MISLEADING_SHARE = 0.01
"""This share of defects is assumed to look like another kind however many trains show them."""
LEAST_VOTE = 0.01
"""If even the likeliest kind has a lower mean probability than this, the model sees no defect to name."""


def kind_probabilities(votes: Mapping[str, float], trains: int, sharpness: float | None) -> dict[str, float]:
    """Return the probability of each kind, given that there is a defect, or nothing if the model sees none.

    `votes` holds each kind's mean probability over the images of so many `trains`. With no `sharpness`, as
    from a model of bundle format 1, the result is each kind's plain share of the votes.
    """
    if (most := max(votes.values(), default=0.0)) < LEAST_VOTE:
        return {}
    if sharpness is None:
        return {kind: vote / sum(votes.values()) for kind, vote in votes.items()}
    power = sharpness * trains / (trains + HALF_SHARPNESS_TRAINS)
    weights = {kind: (vote / most) ** power for kind, vote in votes.items()}
    scale = (1 - MISLEADING_SHARE) / sum(weights.values())
    return {kind: scale * weight + MISLEADING_SHARE / len(votes) for kind, weight in weights.items()}
