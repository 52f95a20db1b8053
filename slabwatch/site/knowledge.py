"""What people know of the line, from the ledger, their verdicts and their planned work."""

from collections.abc import Collection
from dataclasses import dataclass, field
from math import inf

from slabwatch.cases.case import Case
from slabwatch.cases.system_faults import BLIND, HOLDING, SPLICE
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.site.ledger import Entry
from slabwatch.times import DAY_S

LISTED_M = 15.0
"""A ledger's place is good to 10 m, and a defect has some width."""
GUARD_M = 25.0
"""This near a defect, the track is neither that defect's centre nor healthy."""
AWAITED_M = 20.0
SPLICE_DOUBT_M = 100.0
UNNOTICED_S = 60 * DAY_S
"""How long a listed defect may have been there before it was found."""
PLANNED_WORK = "planned work"

Stretch = tuple[float, float]


@dataclass(frozen=True)
class Work:
    """Planned work, during which its stretch gives no evidence."""

    id: int
    from_m: float
    to_m: float
    start: float
    end: float
    who: str
    note: str


@dataclass
class Context:
    """What is known of some track at one moment."""

    held: list[tuple[Stretch, str]] = field(default_factory=list)
    """Scans tell nothing here, for the reason given."""
    repairs: list[tuple[Stretch, float]] = field(default_factory=list)
    """All that was learned here before that time no longer holds."""
    accepted: list[tuple[Stretch, float]] = field(default_factory=list)
    """As it was at that time, this place is known; only a further change is news."""
    awaited: list[Stretch] = field(default_factory=list)
    """The ledger already tells what will be found here."""
    known: list[Stretch] = field(default_factory=list)
    """What the network sees here is no news."""
    listed: list[tuple[float, str]] = field(default_factory=list)
    """The chainage and kind of each defect that the ledger lists as present."""
    cased: list[Stretch] = field(default_factory=list)
    """Under a case that was open at that moment."""
    open_cases: list[Stretch] = field(default_factory=list)
    """The stretches of the defects' cases that are open now. New evidence there joins such a case."""

    @property
    def suspect(self) -> list[Stretch]:
        """Where nothing may adapt."""
        return [(from_m - 2 * FRAGMENT_M, to_m + 2 * FRAGMENT_M) for from_m, to_m in self.cased]


@dataclass(frozen=True)
class Knowledge:
    ledger: tuple[Entry, ...]
    cases: list[Case]
    works: tuple[Work, ...]
    defect_kinds: Collection[str]
    respaced: tuple[float, ...] = ()
    """When the channels' spacing changed. Each place then reads otherwise, so all baselines start afresh."""

    def labels(self) -> list[Entry]:
        """The ledger, and the cases that people confirmed."""
        return [
            *self.ledger,
            *(
                Entry(case.kind, case.chainage_m, case.raised_at, case.closed_at)
                for case in self.cases
                if case.confirmed and case.origin == "das" and case.chainage_m is not None
            ),
        ]

    def is_repaired(self, case: Case, time: float) -> bool:
        """Whether the ledger tells of a repair at this case's place, since it was raised."""
        return any(
            abs(entry.chainage_m - (case.chainage_m or 0)) <= LISTED_M
            for entry in self.ledger
            if entry.repaired is not None
            and case.raised_at < _done(entry.repaired)
            and entry.repaired <= time
        )

    def context(self, time: float, within: Stretch) -> Context:
        context = Context(repairs=[((-inf, inf), since) for since in self.respaced if since <= time])
        for entry in self.ledger:
            if overlap(guard := (entry.chainage_m - GUARD_M, entry.chainage_m + GUARD_M), within):
                self._add_entry(context, entry, guard, time)
        for case in self.cases:
            if case.origin == "system" or (case.origin == "das" and overlap(case.stretch, within)):
                _add_case(context, case, time)
        context.held += [
            ((work.from_m, work.to_m), PLANNED_WORK) for work in self.works if work.start <= time < work.end
        ]
        return context

    def _add_entry(self, context: Context, entry: Entry, guard: Stretch, time: float) -> None:
        if entry.repaired is not None and entry.repaired <= time:
            context.repairs.append((guard, min(_done(entry.repaired), time)))
            return
        if entry.found is not None and time < entry.found - UNNOTICED_S:
            return
        context.known.append(guard)
        if entry.kind in self.defect_kinds:
            context.listed.append((entry.chainage_m, entry.kind))
        if entry.found is not None and time < entry.found:
            context.awaited.append((entry.chainage_m - AWAITED_M, entry.chainage_m + AWAITED_M))
        elif entry.found is not None:
            context.accepted.append((guard, entry.found))


def _done(repaired: float) -> float:
    """A bare date is its midnight, and that day's trains may have come before the crew."""
    return repaired + (DAY_S if repaired % DAY_S == 0 else 0)


def _add_case(context: Context, case: Case, time: float) -> None:
    from_m, to_m = case.stretch
    guard = (from_m - LISTED_M, to_m + LISTED_M)
    closed_at = case.closed_at if case.closed_at is not None and case.closed_at < time else None
    if case.origin == "das" and case.is_open:
        context.open_cases.append(case.stretch)
    if case.origin == "system":
        since = case.detail.get("since", case.raised_at)
        # An accepted splice leaves its scans usable, through the corrected map.
        if case.kind in HOLDING and closed_at is None and case.state != "repaired" and since <= time:
            context.held.append((guard, HOLDING[case.kind]))
        elif case.kind == SPLICE and case.state == "repaired" and since <= time:
            # The splice's own place is known only roughly, and the work has disturbed the fibre there.
            at_m, near_m = case.chainage_m or 0.0, min(case.uncertainty_m or 0.0, SPLICE_DOUBT_M) + GUARD_M
            context.repairs.append(((at_m - near_m, at_m + near_m), since - 1))
        elif case.kind == BLIND and case.state == "repaired" and closed_at is not None:
            context.repairs.append((guard, closed_at))
    elif closed_at is None:
        context.cased += [(from_m - FRAGMENT_M, to_m + FRAGMENT_M)] if case.raised_at <= time else []
    elif case.state == "repaired":
        context.repairs.append((guard, closed_at))
    elif case.state == "dismissed":
        context.accepted.append((guard, closed_at))
        context.known.append(guard)


def overlap(one: Stretch, other: Stretch, margin: float = 0.0) -> bool:
    """Whether they touch, or are no more than `margin` apart."""
    return one[0] - margin <= other[1] and other[0] <= one[1] + margin
