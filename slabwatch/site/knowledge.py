"""What people know of the line, from the ledger, their verdicts and their planned work."""

from collections.abc import Collection
from dataclasses import dataclass, field
from math import inf

from slabwatch.cases.case import Case
from slabwatch.cases.system_faults import BLIND, HOLD_REASONS, SPLICE
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.site.ledger import Entry
from slabwatch.site.planned_work import Work
from slabwatch.times import DAY_S

LISTED_M = 15.0
"""A defect within this many metres of a ledger entry is taken to be that entry's defect.

The distance allows for the ledger's chainages being accurate only to 10 m, and for the width of a defect.
"""
GUARD_M = 25.0
"""Track within this many metres of a defect may be affected by it, so it is not taken to be healthy."""
FOUND_LATER_M = 20.0
"""Before a ledger entry's found date, the change detector ignores the track within this many metres."""
MAX_SPLICE_UNCERTAINTY_M = 100.0
"""Baselines are learned afresh around an accepted splice.

The stretch whose baselines are learned afresh is widened on each side by the uncertainty of the splice's
position, up to this many metres.
"""
UNNOTICED_S = 60 * DAY_S
"""A listed defect is assumed to have been present for up to this many seconds before it was found."""
PLANNED_WORK = "planned work"

Stretch = tuple[float, float]
"""The first and last position of a piece of track or fibre, in metres."""


@dataclass
class Context:
    """What the ledger, the cases and planned work say of some track at one moment, for the detectors."""

    held: list[tuple[Stretch, str]] = field(default_factory=list)
    """Stretches whose scans must be ignored, each with the reason, such as planned work or a cut."""
    repairs: list[tuple[Stretch, float]] = field(default_factory=list)
    """Stretches that were repaired, each with the time.

    A baseline that was learned before a repair no longer applies there.
    """
    accepted: list[tuple[Stretch, float]] = field(default_factory=list)
    """Stretches of a ledger entry or a dismissed case, each with the time of finding or dismissal.

    The level of vibration when the defect was found, or the case dismissed, is accepted, and only a further
    change raises a case.
    """
    found_later: list[Stretch] = field(default_factory=list)
    """Stretches of ledger entries whose `found` date is later than the scan that is being scored, as when
    history is replayed.
    """
    known: list[Stretch] = field(default_factory=list)
    """Stretches of a ledger entry or a dismissed case, where the model's predictions raise no case."""
    listed: list[tuple[float, str]] = field(default_factory=list)
    """The chainage and kind of each defect that the ledger lists as present."""
    under_cases: list[Stretch] = field(default_factory=list)
    """Stretches of the cases that were open at the time of the scan, with one fragment more on each side."""
    open_cases: list[Stretch] = field(default_factory=list)
    """The stretches of the defects' cases that are open now.

    New evidence on an open case's stretch is added to that case, and raises no new one.
    """

    @property
    def around_cases(self) -> list[Stretch]:
        """The stretches around cases, where baselines must not adapt or they would learn the defect."""
        return [(from_m - 2 * FRAGMENT_M, to_m + 2 * FRAGMENT_M) for from_m, to_m in self.under_cases]


@dataclass(frozen=True)
class Knowledge:
    """All that a site knows of its line apart from the scans: the ledger, the cases and planned work."""

    ledger: tuple[Entry, ...]
    cases: list[Case]
    works: tuple[Work, ...]
    defect_kinds: Collection[str]
    spacing_changes: tuple[float, ...] = ()
    """When the channel spacing changed.

    A change of channel spacing alters every level, so the baselines restart.
    """
    structures: tuple[Entry, ...] = ()
    """The ledger's tunnels, viaducts and stations, which are not in `ledger`. See `structure_at`."""

    def labels(self) -> list[Entry]:
        """Return the entries to train on: the ledger's, and one for each confirmed case from the fibre."""
        return [
            *self.ledger,
            *(
                Entry(case.kind, case.chainage_m, case.raised_at, case.closed_at)
                for case in self.cases
                if case.confirmed and case.origin == "das" and case.chainage_m is not None
            ),
        ]

    def is_repaired(self, case: Case, time: float) -> bool:
        """Whether the ledger lists a repair at the case's place, between the case's raising and `time`."""
        return any(
            abs(entry.chainage_m - (case.chainage_m or 0)) <= LISTED_M
            for entry in self.ledger
            if entry.repaired is not None
            and case.raised_at < entry.repaired + entry.repair_window_s
            and entry.repaired <= time
        )

    def context(self, time: float, within: Stretch) -> Context:
        """Collect what applies to one stretch of track at one time."""
        context = Context(repairs=[((-inf, inf), since) for since in self.spacing_changes if since <= time])
        for entry in self.ledger:
            if overlap(guard := (entry.chainage_m - GUARD_M, entry.chainage_m + GUARD_M), within):
                self._add_entry(context, entry, guard, time)
        for case in self.cases:
            if case.origin == "system" or (case.origin == "das" and overlap(case.stretch, within)):
                _add_case(context, case, time)
        context.held += [
            ((work.from_m, work.to_m), PLANNED_WORK) for work in self.works if work.is_under_way(time)
        ]
        return context

    def _add_entry(self, context: Context, entry: Entry, guard: Stretch, time: float) -> None:
        if entry.repaired is not None and entry.repaired <= time:
            context.repairs.append((guard, min(entry.repaired + entry.repair_window_s, time)))
            return
        if entry.found is not None and time < entry.found - UNNOTICED_S:
            return
        context.known.append(guard)
        if entry.kind in self.defect_kinds:
            context.listed.append((entry.chainage_m, entry.kind))
        if entry.found is not None and time < entry.found:
            context.found_later.append((entry.chainage_m - FOUND_LATER_M, entry.chainage_m + FOUND_LATER_M))
        elif entry.found is not None:
            context.accepted.append((guard, entry.found))


def _add_case(context: Context, case: Case, time: float) -> None:
    from_m, to_m = case.stretch
    guard = (from_m - LISTED_M, to_m + LISTED_M)
    closed_at = case.closed_at if case.closed_at is not None and case.closed_at < time else None
    if case.origin == "das" and case.is_open:
        context.open_cases.append(case.stretch)
    if case.origin == "system":
        since = case.detail.get("since", case.raised_at)
        # An accepted splice leaves its scans usable, through the corrected map.
        if case.kind in HOLD_REASONS and closed_at is None and case.state != "repaired" and since <= time:
            context.held.append((guard, HOLD_REASONS[case.kind]))
        elif case.kind == SPLICE and case.state == "repaired" and since <= time:
            # The splice's own place is known only roughly, and the work has disturbed the fibre there.
            at_m = case.chainage_m or 0.0
            near_m = min(case.uncertainty_m or 0.0, MAX_SPLICE_UNCERTAINTY_M) + GUARD_M
            context.repairs.append(((at_m - near_m, at_m + near_m), since - 1))
        elif case.kind == BLIND and case.state == "repaired" and closed_at is not None:
            context.repairs.append((guard, closed_at))
    elif closed_at is None:
        if case.raised_at <= time:
            context.under_cases.append((from_m - FRAGMENT_M, to_m + FRAGMENT_M))
    elif case.state == "repaired":
        context.repairs.append((guard, closed_at))
    elif case.state == "dismissed":
        context.accepted.append((guard, closed_at))
        context.known.append(guard)


def overlap(one: Stretch, other: Stretch, margin: float = 0.0) -> bool:
    """Whether two stretches touch, or are no more than `margin` metres apart."""
    return one[0] - margin <= other[1] and other[0] <= one[1] + margin
