"""A short line with one user, whose pages are served from this process, and to which a test adds cases."""

import time
from contextlib import contextmanager
from urllib.parse import urlencode

from slabwatch.cases.defect_rules import Finding, raise_case
from slabwatch.cases.lifecycle import transition
from slabwatch.cases.tally import TrainEvidence
from slabwatch.site.users import add_user
from slabwatch.store.cases import Change, announce, changes, find_case
from slabwatch.store.database import Store
from tests.support.long_history import START_M, LongHistory
from tests.support.processes import free_port
from tests.support.served_pages import served_pages

NAME, PASSWORD = "Li <Wei>", "correct horse"


class Desk:
    def __init__(self, history, store, url, live):
        self.site, self.config, self.store, self.url, self.live = (
            history.site,
            history.config,
            store,
            url,
            live,
        )

    def defect(self, past_m, *, size_db=5.0, track=1, at=None):
        """Raise a case this far along the line."""
        at, at_m = at or time.time() - 60, START_M + past_m
        trains = [TrainEvidence(at - back, track, {"change": 1.0}, size_db, {}) for back in range(5, -1, -1)]
        finding = Finding("change", at_m, at_m - 3, at_m + 3, 2.0, 0)
        return self.announce(raise_case(self.site.name, finding, trains, "unknown", True, "v1"), "raised", at)

    def fault(self, fault):
        return self.announce(fault.as_case(self.site.name, True, "v1"), "raised", fault.time)

    def announce(self, case, change, at, who=None):
        announce(self.store, case, Change(case.id, at, change, who, ""), False, self.site.terms)
        return case

    def move(self, case, trigger, *, announced_as=None, who=None):
        transition(case, trigger, time.time())
        return self.announce(case, announced_as or trigger, time.time(), who)

    def path(self, case):
        return f"/case?{urlencode({'id': case.id})}"

    def stored(self, case):
        return find_case(self.store, case.id)

    def record(self, case):
        return [(each.change, each.who, each.note) for each in changes(self.store, case.id)[1:]]


@contextmanager
def served_desk(folder, **http):
    http |= {"listen": f"127.0.0.1:{free_port()}"}
    history = LongHistory(folder, km=2, days=9, cases=2, scan_days=1, trains_a_day=12, http=http)
    add_user(history.site.state_dir, NAME, PASSWORD)
    with Store(history.site.state_dir) as store, served_pages(history.site) as (url, live):
        store.db.executescript("DELETE FROM changes; DELETE FROM cases; DELETE FROM works")
        yield Desk(history, store, url, live)
