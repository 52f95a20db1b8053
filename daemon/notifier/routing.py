"""Puts each alert, and each of the notifier's own notices, into the queues of those who should hear of it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo

from daemon.notifier.destinations import Destination
from daemon.notifier.items import NEW, CaseAlert, Item, Told, case_item, headline_for, is_urgent, replacing
from daemon.notifier.spool import Spool
from slabwatch.cases.case import CLOSED


class Router:
    """Fills the destinations' queues. Call its methods inside a transaction of the spool."""

    def __init__(self, spool: Spool, destinations: Sequence[Destination], zone: tzinfo) -> None:
        self.spool, self.destinations, self.zone = spool, destinations, zone

    def route_case(self, case: CaseAlert) -> None:
        for destination in self.destinations:
            self._route_to(destination, case)

    def _route_to(self, destination: Destination, case: CaseAlert) -> None:
        spool, name, recipient = self.spool, destination.name, destination.recipient
        told, unsent = spool.told(name, case.id), spool.unsent(name, case.id)
        headline = headline_for(case, recipient, told)
        if headline is None:
            if told and case.priority > told.priority:  # easing is no news, but a later rise is
                spool.set_told(name, case.id, replace(told, priority=case.priority))
            if unsent:  # a message that was held overnight shows the case as it stands in the morning
                item = case_item(case, unsent.item.headline, unsent.item.is_urgent, self.zone)
                spool.put(name, item, unsent.number)
            return
        if unsent and unsent.item.headline == NEW:
            headline = NEW
        item = case_item(case, headline, is_urgent(case, recipient, told), self.zone)
        spool.put(name, replacing(unsent.item if unsent else None, item))
        was_urgent = item.is_urgent or bool(told and told.was_urgent)
        spool.set_told(
            name, case.id, None if case.state in CLOSED else Told(case.priority, case.place, was_urgent)
        )

    def route_notice(self, item: Item, *, site: str | None = None, but: str | None = None) -> None:
        """Queue a notice for every destination, or for those that follow one `site`, or for all `but` one."""
        for destination in self.destinations:
            if destination.name != but and (site is None or destination.recipient.follows(site)):
                self.spool.put(destination.name, item)
