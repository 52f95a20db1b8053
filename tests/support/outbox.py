"""Puts a made-up alert into a store's outbox, for tests of delivery."""

from slabwatch.cases.site_terms import SiteTerms
from slabwatch.cases.system_faults import Fault
from slabwatch.store.cases import Change, announce


def queue_alert(store, time):
    """Raise a system case at this time, queue its alert, and return the case."""
    case = Fault("blind", time, "").as_case("test", False, "unmapped")
    with store.transaction():
        announce(store, case, Change(case.id, time, "raised", None, ""), publish=True, terms=SiteTerms())
    return case
