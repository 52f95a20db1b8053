"""Stores each arch that has been found, and its measurements at every inspection since."""

from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from statistics import linear_regression

import numpy as np

from slabwatch.arrays import F32
from slabwatch.cases.case import OPEN_STATES, Case
from slabwatch.cases.lifecycle import transition
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.store.cases import Change, announce, cases
from slabwatch.store.database import Store
from slabwatch.times import DAY_S

GONE_MM = 0.4
"""The usual growth under which an arch that an inspection does not detect has gone."""
LEVELS_REACH_M = 15
"""The rails' levels are kept, and drawn, for this many metres on either side of an arch's crest."""


@dataclass(frozen=True)
class ArchMeasurement:
    """The size of one arch at one inspection."""

    time: float
    growth_mm: float
    amplitude_mm: float | None = None
    """The rail's height at the arch's crest.

    The amplitude and the wavelength are None if the inspection found no arch there.
    """
    wavelength_m: float | None = None
    gone_mm: float = GONE_MM
    """The growth under which this inspection cannot tell a rise from its own noise."""

    @property
    def is_gone(self) -> bool:
        """Whether the inspection found no arch there, and hardly any rise."""
        return self.amplitude_mm is None and self.growth_mm < self.gone_mm


@dataclass
class KnownArch:
    """An arch that the site follows from one inspection to the next."""

    id: int
    track: str
    chainage_m: float
    carried_mm: float = 0.0
    """How much the arch had already grown when the track's present reference inspection was made.

    A comparison with that reference would miss this earlier growth.
    """
    case_id: str | None = None
    measurements: list[ArchMeasurement] = field(default_factory=list)
    """The arch's measurements, oldest first."""

    @property
    def detections(self) -> list[ArchMeasurement]:
        """The measurements from the inspections that found the arch."""
        return [each for each in self.measurements if each.amplitude_mm is not None]

    @property
    def showed_once(self) -> bool:
        """Whether each inspection that found the crest was followed by one in which it had gone.

        Such a crest is taken for an error of the car, since an arch lasts from one inspection to the next.
        """
        pairs = zip_longest(self.measurements, self.measurements[1:])
        following = [after for each, after in pairs if each.amplitude_mm is not None]
        return bool(following) and all(after and after.is_gone for after in following)

    @property
    def standing(self) -> str:
        """What the inspections say together: `seen once`, `seen again`, `gone` or `no arch`."""
        if self.showed_once:
            return "no arch"
        if self.measurements[-1].is_gone:
            return "gone"
        lasts = any(
            each.amplitude_mm is not None and not after.is_gone for each, after in pairwise(self.measurements)
        )
        return "seen again" if lasts else "seen once"

    def repaired_at(self, case: Case, knowledge: Knowledge, now: float) -> float | None:
        """The date on which the ledger says that the arch was repaired, or None if there is no such date or
        an inspection has found the arch since.
        """
        since_last_found = replace(
            case, raised_at=max((each.time for each in self.detections), default=case.raised_at)
        )
        entry = knowledge.listed_repair(since_last_found, now)
        return entry.repaired if entry else None

    @property
    def mm_per_month(self) -> float | None:
        """The arch's growth rate over its last 120 days of measurements, or over its last two measurements if
        those days hold only one.
        """
        recent = [each for each in self.measurements if each.time >= self.measurements[-1].time - 120 * DAY_S]
        recent = recent if len(recent) > 1 else self.measurements[-2:]
        if not recent or recent[-1].time - recent[0].time < DAY_S:
            return None
        months = [each.time / (30 * DAY_S) for each in recent]
        return round(linear_regression(months, [each.growth_mm for each in recent]).slope, 2)


def arches(store: Store, track: str | None = None) -> list[KnownArch]:
    """Return the known arches of one track or of all, in order of track and chainage."""
    query = "SELECT * FROM arches WHERE ?1 IS NULL OR track = ?1 ORDER BY track, chainage_m"
    found = {row[0]: KnownArch(*row) for row in store.db.execute(query, (track,))}
    query = (
        "SELECT arch, time, growth_mm, amplitude_mm, wavelength_m, gone_mm FROM readings"
        " JOIN inspections ON inspections.id = inspection ORDER BY time, inspection"
    )
    for arch, *measurement in store.db.execute(query):
        if arch in found:
            found[arch].measurements.append(ArchMeasurement(*measurement))
    return list(found.values())


def close_repaired(store: Store, knowledge: Knowledge, now: float, site: Site) -> None:
    """Close the case of each arch that the ledger lists as repaired. Call this inside a transaction."""
    open_cases = {case.id: case for case in cases(store, OPEN_STATES)}
    for arch in arches(store):
        case = open_cases.get(arch.case_id or "")
        if case is None:
            continue
        case.track = site.terms.track(case)  # the site may have named its tracks since the case was raised
        if (date := arch.repaired_at(case, knowledge, now)) is not None:
            transition(case, "repaired", date)
            announce(
                store,
                case,
                Change(case.id, case.updated_at, "repaired", None, ""),
                site.redis is not None,
                site.terms,
            )


def add_arch(store: Store, track: str, chainage_m: float) -> KnownArch:
    """Store a newly found arch, which has no measurements yet."""
    row = store.db.execute("INSERT INTO arches VALUES (NULL, ?, ?, 0, NULL)", (track, chainage_m))
    return KnownArch(row.lastrowid or 0, track, chainage_m)


def delete_arch(store: Store, arch: KnownArch) -> None:
    """Delete an arch and its measurements, but not its case."""
    store.db.execute("DELETE FROM readings WHERE arch = ?", (arch.id,))
    store.db.execute("DELETE FROM arches WHERE id = ?", (arch.id,))


def save_arch(store: Store, arch: KnownArch) -> None:
    """Save an arch's position, its growth before the present reference (`carried_mm`) and its case.

    An arch's measurements are not saved here, because `add_measurement` stores each one.
    """
    row = (arch.chainage_m, arch.carried_mm, arch.case_id, arch.id)
    store.db.execute("UPDATE arches SET chainage_m = ?, carried_mm = ?, case_id = ? WHERE id = ?", row)


def add_measurement(
    store: Store, arch: KnownArch, inspection: int, measurement: ArchMeasurement, levels_mm: F32 | None = None
) -> None:
    """Store an inspection's measurement of an arch, and add it to `arch` too. See `newest_levels`."""
    packed = None if levels_mm is None else levels_mm.astype("<f2").tobytes()
    sizes = measurement.growth_mm, measurement.amplitude_mm, measurement.wavelength_m, measurement.gone_mm
    store.db.execute(
        "INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?)", (arch.id, inspection, *sizes, packed)
    )
    arch.measurements = sorted([*arch.measurements, measurement], key=lambda each: each.time)


def newest_levels(store: Store, arch: KnownArch) -> tuple[float, F32] | None:
    """Return the time of the last inspection that found an arch, and the levels in mm around its crest.

    The levels' axes are (reference run or inspection, left or right rail, sample). The samples are evenly
    spaced, and reach `LEVELS_REACH_M` either side. Version 0.1.0 kept no levels.
    """
    query = """SELECT time, levels FROM readings JOIN inspections ON inspections.id = inspection
        WHERE arch = ? AND levels NOTNULL ORDER BY time DESC"""
    row = store.db.execute(query, (arch.id,)).fetchone()
    return row and (row[0], np.frombuffer(row[1], "<f2").astype(np.float32).reshape(2, 2, -1))
