"""Each arch that has been found, and how it measured at every inspection since."""

from dataclasses import dataclass, field
from statistics import linear_regression

from slabwatch.store.database import Store
from slabwatch.times import DAY_S


@dataclass(frozen=True)
class Reading:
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
    readings: list[Reading] = field(default_factory=list)
    """Oldest first."""

    @property
    def mm_per_month(self) -> float | None:
        """The growth rate over the readings within 120 days of the last, or else over the last two."""
        recent = [each for each in self.readings if each.time >= self.readings[-1].time - 120 * DAY_S]
        recent = recent if len(recent) > 1 else self.readings[-2:]
        if not recent or recent[-1].time - recent[0].time < DAY_S:
            return None
        months, growths_mm = (
            [each.time / (30 * DAY_S) for each in recent],
            [each.growth_mm for each in recent],
        )
        return round(linear_regression(months, growths_mm).slope, 2)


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
            found[arch].readings.append(Reading(*reading))
    return list(found.values())


def add_arch(store: Store, track: str, chainage_m: float) -> KnownArch:
    row = store.db.execute("INSERT INTO arches VALUES (NULL, ?, ?, 0, NULL)", (track, chainage_m))
    return KnownArch(row.lastrowid or 0, track, chainage_m)


def save_arch(store: Store, arch: KnownArch) -> None:
    row = (arch.chainage_m, arch.carried_mm, arch.case_id, arch.id)
    store.db.execute("UPDATE arches SET chainage_m = ?, carried_mm = ?, case_id = ? WHERE id = ?", row)


def add_reading(store: Store, arch: KnownArch, inspection: int, reading: Reading) -> None:
    row = (arch.id, inspection, reading.growth_mm, reading.amplitude_mm, reading.wavelength_m)
    store.db.execute("INSERT INTO readings VALUES (?, ?, ?, ?, ?)", row)
    arch.readings = sorted([*arch.readings, reading], key=lambda each: each.time)
