"""Each arch that has been found, and how it measured at every inspection since."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from statistics import linear_regression

from slabwatch.cases.case import OPEN_STATES, Case
from slabwatch.cases.lifecycle import transition
from slabwatch.site.knowledge import Knowledge
from slabwatch.store.cases import Change, announce, cases
from slabwatch.store.database import Store
from slabwatch.times import DAY_S


@dataclass(frozen=True)
class ArchMeasurement:
    time: float
    growth_mm: float
    amplitude_mm: float | None = None
    """None, as is the wavelength, if that inspection found no arch there."""
    wavelength_m: float | None = None


@dataclass
class KnownArch:
    id: int
    track: str
    chainage_m: float
    carried_mm: float = 0.0
    """How much of its growth the track's present reference already shows."""
    case_id: str | None = None
    readings: list[ArchMeasurement] = field(default_factory=list)
    """Oldest first."""

    @property
    def sightings(self) -> list[ArchMeasurement]:
        """The readings in which it was found."""
        return [each for each in self.readings if each.amplitude_mm is not None]

    def repaired_at(self, case: Case, knowledge: Knowledge, now: float) -> float | None:
        """The date of the ledger's repair at its case's place, unless the arch has been found since."""
        seen = replace(case, raised_at=max((each.time for each in self.sightings), default=case.raised_at))
        if not knowledge.is_repaired(seen, now):
            return None
        dates = sorted(entry.repaired for entry in knowledge.ledger if entry.repaired is not None)
        return dates[bisect_left(dates, True, key=lambda date: knowledge.is_repaired(seen, date))]

    @property
    def mm_per_month(self) -> float | None:
        """The growth rate over the readings within 120 days of the last, or else over the last two."""
        recent = [each for each in self.readings if each.time >= self.readings[-1].time - 120 * DAY_S]
        recent = recent if len(recent) > 1 else self.readings[-2:]
        if not recent or recent[-1].time - recent[0].time < DAY_S:
            return None
        months = [each.time / (30 * DAY_S) for each in recent]
        return round(linear_regression(months, [each.growth_mm for each in recent]).slope, 2)


def arches(store: Store, track: str | None = None) -> list[KnownArch]:
    """By track and chainage."""
    query = "SELECT * FROM arches WHERE ?1 IS NULL OR track = ?1 ORDER BY track, chainage_m"
    found = {row[0]: KnownArch(*row) for row in store.db.execute(query, (track,))}
    query = (
        "SELECT arch, time, growth_mm, amplitude_mm, wavelength_m FROM readings"
        " JOIN inspections ON inspections.id = inspection ORDER BY time, inspection"
    )
    for arch, *reading in store.db.execute(query):
        if arch in found:
            found[arch].readings.append(ArchMeasurement(*reading))
    return list(found.values())


def close_repaired(store: Store, knowledge: Knowledge, now: float, publish: bool) -> None:
    """Close the arches' cases whose repair the ledger tells of. Call it inside a transaction."""
    standing = {case.id: case for case in cases(store, OPEN_STATES)}
    for arch in arches(store):
        case = standing.get(arch.case_id or "")
        if case and (date := arch.repaired_at(case, knowledge, now)) is not None:
            transition(case, "repaired", date)
            announce(store, case, Change(case.id, case.updated_at, "repaired", None, ""), publish)


def add_arch(store: Store, track: str, chainage_m: float) -> KnownArch:
    row = store.db.execute("INSERT INTO arches VALUES (NULL, ?, ?, 0, NULL)", (track, chainage_m))
    return KnownArch(row.lastrowid or 0, track, chainage_m)


def save_arch(store: Store, arch: KnownArch) -> None:
    row = (arch.chainage_m, arch.carried_mm, arch.case_id, arch.id)
    store.db.execute("UPDATE arches SET chainage_m = ?, carried_mm = ?, case_id = ? WHERE id = ?", row)


def add_reading(store: Store, arch: KnownArch, inspection: int, reading: ArchMeasurement) -> None:
    row = (arch.id, inspection, reading.growth_mm, reading.amplitude_mm, reading.wavelength_m)
    store.db.execute("INSERT INTO readings VALUES (?, ?, ?, ?, ?)", row)
    arch.readings = sorted([*arch.readings, reading], key=lambda each: each.time)
