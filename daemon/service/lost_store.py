"""Raises the system case that says that the daemon runs on a new store, because the old one was lost."""

import time
from collections.abc import Collection

import structlog

from slabwatch.cases.system_faults import STORE_LOST, Fault
from slabwatch.site.config import Site
from slabwatch.store.cases import Change, announce
from slabwatch.store.database import Store
from slabwatch.store.facts import NEW_STORE
from slabwatch.store.maps import read_maps

log = structlog.get_logger()

SUMMARY = (
    "This site's store was lost, and a new one was started. The earlier cases, baselines and track map are"
    " not known. Stop the daemon, and bring back the newest backup with `slabwatch restore FOLDER --replace`."
)


def report_if_lost(site: Site, store: Store, forgotten: Collection[str] | None = None) -> None:
    """Raise the case if the store is new and replaces a lost one.

    `forgotten` are the site's open cases in Redis that the store does not have, or None if Redis has not been
    asked. They show a loss that left no trace on this computer, as when its disk was replaced.
    """
    with store.transaction():
        if not (new := NEW_STORE.read(store)):
            return
        is_lost = new.replaces_lost or forgotten
        if is_lost:
            track_map = read_maps(store).current
            fault = Fault(STORE_LOST, time.time(), SUMMARY)
            case = fault.as_case(site.name, track_map.mapped, track_map.version)
            announce(
                store,
                case,
                Change(case.id, case.raised_at, "raised", None, ""),
                site.redis is not None,
                site.terms,
            )
            log.error(SUMMARY, id=case.id)
        if is_lost or forgotten is not None:
            NEW_STORE.clear(store)
