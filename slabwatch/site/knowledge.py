"""What people know of the line, from the ledger, their verdicts and their planned work."""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from math import inf

from slabwatch.cases.case import ARCHING, UNKNOWN, Case
from slabwatch.cases.system_faults import BLIND, HOLD_REASONS, SPLICE
from slabwatch.position.chainage import FRAGMENT_M
from slabwatch.site.ledger import Entry, structure_at
from slabwatch.site.planned_work import Work
from slabwatch.site.tracks import fold_track, share_a_track
from slabwatch.times import DAY_S

LISTED_M = 15.0
"""A defect within this many metres of a ledger entry is taken to be that entry's defect.

The distance allows for the ledger's chainages being accurate only to 10 m, and for the width of a defect.
"""
REPAIRED_M = 10.0
"""A repair in the ledger closes a case from the fibre only if it is within this many metres of its centre."""
ARCH_KINDS = (ARCHING, "bulge")
"""The ledger's kinds whose repair closes an arch's case."""
SETTLING_S = 3 * DAY_S
"""A drop that is raised this soon after a listed repair is put down to that repair.

The repair of a defect older than the monitoring lowers the level, and the ledger may be filled in late.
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

    zone: tzinfo = field(default=UTC, kw_only=True)
    """The site's time zone, in which the detectors divide the day."""
    held: list[tuple[Stretch, str]] = field(default_factory=list)
    """Stretches whose scans must be ignored, each with the reason, such as planned work or a cut."""
    repairs: list[tuple[Stretch, float]] = field(default_factory=list)
    """Stretches whose track or fibre has changed for good, each with the time.

    The frozen baseline is learned afresh there. The repair of a case is listed only
    once trains have borne it out, so that a failed repair leaves that baseline as it was.
    """
    fibre_changes: list[tuple[Stretch, float]] = field(default_factory=list)
    """Those of `repairs` that changed the fibre or its channels, after which no earlier level applies."""
    dismissed_splices: list[tuple[float, float]] = field(default_factory=list)
    """The chainage of each dismissed splice that the scans still show, and the metres that it shifts them."""
    claimed_repairs: list[tuple[Stretch, float]] = field(default_factory=list)
    """Stretches of track that are said to be repaired, each with the time, from which their change is
    measured afresh.
    """
    being_repaired: list[Stretch] = field(default_factory=list)
    """Stretches that the ledger lists as repaired at some hour of today, where a drop is no news."""
    being_checked: list[Stretch] = field(default_factory=list)
    """Stretches of the cases whose repair the trains have yet to bear out, widened like `under_cases`."""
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
    listed: list[tuple[Stretch, str]] = field(default_factory=list)
    """The stretch and kind of each defect that the ledger lists as present."""
    under_cases: list[Stretch] = field(default_factory=list)
    """Stretches of the cases that were open at the time of the scan, with one fragment more on each side."""
    open_cases: list[Stretch] = field(default_factory=list)
    """The stretches of the defects' cases that are open now.

    New evidence on an open case's stretch is added to that case, and raises no new one.
    """

    by_track: dict[int, "Context"] = field(default_factory=dict)
    """What applies to each track by itself, or nothing if the tracks do not differ."""

    def on(self, track: int) -> "Context":
        """Return the part of this context that applies to one track."""
        return self.by_track.get(track, self)

    @property
    def around_cases(self) -> list[Stretch]:
        """The stretches around cases, where baselines must not adapt or they would learn the defect."""
        return [_widened(stretch, 2 * FRAGMENT_M) for stretch in (*self.under_cases, *self.being_checked)]


@dataclass(frozen=True)
class Knowledge:
    """All that a site knows of its line apart from the scans: the ledger, the cases and planned work."""

    ledger: tuple[Entry, ...]
    cases: list[Case]
    """Change this list only through `add_case` and `replace_case`."""
    works: tuple[Work, ...]
    defect_kinds: Collection[str]
    zone: tzinfo = field(default=UTC, kw_only=True)
    spacing_changes: tuple[float, ...] = ()
    """When the channel spacing changed.

    A change of channel spacing alters every level, so the baselines restart.
    """
    structures: tuple[Entry, ...] = ()
    """The ledger's tunnels, viaducts and stations, which are not in `ledger`. See `structure_of`."""
    active_cases: list[Case] = field(init=False, default_factory=list)
    """The cases that scans and faults can still change. Each scan need look at only these, however many years
    of closed cases the site has.
    """
    _settled: list[Case] = field(init=False, default_factory=list)
    """The other cases, which only a person can change, after which the knowledge is read afresh."""
    _settled_within: dict[Stretch, list[Case]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for case in self.cases:
            is_active = case.origin == "system" or case.is_open or case.is_being_checked
            (self.active_cases if is_active else self._settled).append(case)

    def add_case(self, case: Case) -> None:
        """Take in a case that has just been raised."""
        self.cases.append(case)
        self.active_cases.append(case)

    def replace_case(self, case: Case) -> None:
        """Take in a newer copy of an open case."""
        for known in (self.cases, self.active_cases):
            known[:] = [case if each.id == case.id else each for each in known]

    def labels(self) -> list[Entry]:
        """Return the entries to train on: the ledger's, and one for each confirmed case from the fibre."""
        return [
            *self.ledger,
            *(
                Entry(
                    case.kind,
                    case.chainage_m,
                    case.raised_at,
                    case.closed_at if case.state == "repaired" else None,
                    track=case.track,
                )
                for case in self.cases
                if case.confirmed and case.origin == "das" and case.chainage_m is not None
            ),
        ]

    def structure_of(self, case: Case) -> str | None:
        """Name the tunnel, viaduct or station in which a case lies, if there is one."""
        return None if case.chainage_m is None else structure_at(self.structures, case.chainage_m, case.track)

    def listed_repair(self, case: Case, time: float) -> Entry | None:
        """Return the ledger's first repair of a case's defect that is dated no later than `time`, if any.

        A repair that has already failed, or been taken back, does not count again.
        """
        own = [entry for entry in self.ledger if self._could_be(entry, case)]
        waiting_m = min((_apart_m(entry, case) for entry in own if entry.repaired is None), default=inf)
        settling_s = SETTLING_S if case.tally and (case.tally.announced_db or 0) < 0 else 0
        tried_at = case.repair.claimed_at if case.repair else -inf
        repairs = [
            entry
            for entry in own
            if entry.repaired is not None
            and tried_at < entry.repaired <= time
            and case.raised_at < entry.repaired + entry.repair_window_s + settling_s
            and _apart_m(entry, case)
            <= waiting_m  # or the case is of the nearer defect, which is still there
        ]
        return min(repairs, key=lambda entry: entry.repaired or 0, default=None)

    def _could_be(self, entry: Entry, case: Case) -> bool:
        """Whether a ledger entry could be a case's defect, by its place, its track and its kind."""
        is_arch = case.origin == "geometry"
        if _apart_m(entry, case) > (LISTED_M if is_arch else REPAIRED_M):
            return False
        if is_arch and entry.unknown_track not in ("", fold_track(case.detail.get("track", ""))):
            return False
        kinds = ARCH_KINDS if is_arch else self.defect_kinds if case.kind == UNKNOWN else ()
        return share_a_track(entry.track, case.track) and (entry.kind == case.kind or entry.kind in kinds)

    def context(self, time: float, within: Stretch) -> Context:
        """Collect what applies to one stretch of the line at one time, on any track and on each."""
        entries = [entry for entry in self.ledger if overlap(entry.stretch, within, GUARD_M)]
        cases = self._cases_at(time, within)
        works = [work for work in self.works if work.is_under_way(time)]

        def on(track: int | None) -> Context:
            context = Context(zone=self.zone)
            for since in self.spacing_changes:
                if since <= time:
                    _add_fibre_change(context, (-inf, inf), since)
            for entry in entries:
                if share_a_track(entry.track, track):
                    self._add_entry(context, entry, time)
            for case in cases:
                if case.origin == "system":
                    _add_fault(context, case, time)
                elif share_a_track(case.sole_track, track):
                    _add_defect(context, case, time)
            for work in works:
                if share_a_track(work.track, track):
                    context.held.append(((work.from_m, work.to_m), PLANNED_WORK))
            return context

        whole = on(None)
        if (
            any(each.track for each in entries)
            or any(each.track for each in works)
            or any(case.sole_track for case in cases)
        ):
            whole.by_track = {track: on(track) for track in (1, -1)}
        return whole

    def _cases_at(self, time: float, within: Stretch) -> list[Case]:
        """Return the system cases, and the fibre's cases on a stretch except those cleared by `time`."""
        if within not in self._settled_within:
            on_stretch = (case for case in self._settled if _is_defect_on(case, within))
            self._settled_within[within] = sorted(on_stretch, key=_matters_until)
        settled = self._settled_within[within]
        return [
            *(case for case in self.active_cases if case.origin == "system" or _is_defect_on(case, within)),
            *settled[bisect_right(settled, time, key=_matters_until) :],
        ]

    def _add_entry(self, context: Context, entry: Entry, time: float) -> None:
        guard = _widened(entry.stretch, GUARD_M)
        if entry.repaired_by is not None and entry.repaired_by <= time:
            context.repairs.append((guard, entry.repaired_by))
            context.claimed_repairs.append((guard, entry.repaired_by))
            return
        if entry.repaired is not None and entry.repaired <= time:
            context.being_repaired.append(guard)
        if entry.found is not None and time < entry.found - UNNOTICED_S:
            return
        context.known.append(guard)
        if entry.kind in self.defect_kinds:
            context.listed.append((entry.stretch, entry.kind))
        if entry.found is not None and time < entry.found:
            context.found_later.append(_widened(entry.stretch, FOUND_LATER_M))
        elif entry.found is not None:
            context.accepted.append((guard, entry.found))


def is_unmapped_splice(case: Case) -> bool:
    """Whether a case is of a splice that was dismissed, and whose shift the scans may still show."""
    return case.kind == SPLICE and case.state == "dismissed" and not case.detail.get("gone")


def _matters_until(case: Case) -> float:
    """Return when a case cleared. A case that ended in any other way goes on affecting its place."""
    return (case.closed_at or inf) if case.state == "cleared" else inf


def _is_defect_on(case: Case, within: Stretch) -> bool:
    return case.origin == "das" and overlap(case.stretch, within)


def _add_fault(context: Context, case: Case, time: float) -> None:
    guard, since = _widened(case.stretch, LISTED_M), case.detail.get("since", case.raised_at)
    closed_at = case.closed_at if case.closed_at is not None and case.closed_at < time else None
    # An accepted splice leaves its scans usable, through the corrected map.
    is_accepted_splice = case.kind == SPLICE and case.state == "repaired"
    if case.kind in HOLD_REASONS and closed_at is None and not is_accepted_splice and since <= time:
        context.held.append((guard, HOLD_REASONS[case.kind]))
    elif is_accepted_splice and since <= time:
        # The splice's own place is known only roughly, and the work has disturbed the fibre there.
        at_m = case.chainage_m or 0.0
        near_m = min(case.uncertainty_m or 0.0, MAX_SPLICE_UNCERTAINTY_M) + GUARD_M
        _add_fibre_change(context, (at_m - near_m, at_m + near_m), since - 1)
    elif is_unmapped_splice(case) and since <= time:
        shift_m = case.detail["added_m"] / case.detail.get("fibre_per_m", 1.0)
        context.dismissed_splices.append((case.chainage_m or 0.0, shift_m))
    elif case.kind == BLIND and case.state == "repaired" and closed_at is not None:
        _add_fibre_change(context, guard, closed_at)


def _add_fibre_change(context: Context, stretch: Stretch, time: float) -> None:
    context.repairs.append((stretch, time))
    context.fibre_changes.append((stretch, time))


def _add_defect(context: Context, case: Case, time: float) -> None:
    guard, under = _widened(case.stretch, LISTED_M), _widened(case.stretch, FRAGMENT_M)
    if case.is_open:
        context.open_cases.append(case.stretch)
    if case.closed_at is None or time < case.closed_at:
        if case.raised_at <= time:
            context.under_cases.append(under)
    elif case.state == "dismissed":
        context.accepted.append((guard, case.closed_at))
        context.known.append(guard)
    elif case.state == "repaired":
        repair = case.repair
        finished_at = repair.finished_at if repair else case.closed_at
        borne_out_at = repair.judged_at if repair else case.closed_at
        if finished_at <= time:
            context.claimed_repairs.append((guard, finished_at))
        if borne_out_at is None or time <= borne_out_at:
            context.being_checked.append(under)
        else:
            context.repairs.append((guard, borne_out_at))


def _apart_m(entry: Entry, case: Case) -> float:
    """Return the distance from a case's centre to an entry's place or range."""
    return max(abs(entry.chainage_m - (case.chainage_m or 0)) - entry.length_m / 2, 0.0)


def _widened(stretch: Stretch, by_m: float) -> Stretch:
    return stretch[0] - by_m, stretch[1] + by_m


def overlap(one: Stretch, other: Stretch, margin: float = 0.0) -> bool:
    """Whether two stretches touch, or are no more than `margin` metres apart."""
    return one[0] - margin <= other[1] and other[0] <= one[1] + margin
