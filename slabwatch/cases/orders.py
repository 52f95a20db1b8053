"""The orders in which the commands and the pages list cases."""

from collections.abc import Callable
from math import inf
from typing import Any

from slabwatch.cases.case import Case
from slabwatch.cases.site_terms import SiteTerms


def sort_key(order: str, terms: SiteTerms) -> Callable[[Case], Any]:
    """Return the key that sorts a site's cases into the named order."""
    keys: dict[str, Callable[[Case], Any]] = {
        "oldest": lambda case: case.raised_at,
        "newest": lambda case: -case.raised_at,
        "last closed": lambda case: -(case.closed_at or -inf),
        "worst": terms.worst_first,
        "priority": terms.worst_first,
        "chainage": lambda case: -inf if case.chainage_m is None else case.chainage_m,
    }
    return keys[order]
