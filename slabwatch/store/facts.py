"""Stores the values that a site has only one of, such as the layout of its stream or its last training."""

from dataclasses import dataclass
from typing import Generic, Literal

from slabwatch.observations.traffic import Traffic
from slabwatch.site.ledger import Entry
from slabwatch.store.database import Store
from slabwatch.store.json_form import JsonForm, Key, Value


@dataclass(frozen=True)
class Fact(Generic[Value]):
    """One row of the table `facts`: its name, and the form of its value."""

    name: str
    form: JsonForm[Value]

    def read(self, store: Store) -> Value | None:
        row = store.db.execute("SELECT value FROM facts WHERE name = ?", (self.name,)).fetchone()
        return self.form.loads(row[0]) if row else None

    def write(self, store: Store, value: Value) -> None:
        store.db.execute("REPLACE INTO facts VALUES (?, ?)", (self.name, self.form.dumps(value)))

    def clear(self, store: Store) -> None:
        store.db.execute("DELETE FROM facts WHERE name = ?", (self.name,))


@dataclass(frozen=True)
class Acquisition:
    """What the interrogator last sent: its rate, its number of channels and the fibre that they span."""

    rate_hz: float
    channels: int
    from_fibre_m: int
    to_fibre_m: int
    gauge_length_m: float | None = None
    """The last gauge length that the interrogator stated, or None if it never has."""


ACQUISITION = Fact(
    "layout", JsonForm(Acquisition, "rate_hz", "channels", "from_fibre_m", "to_fibre_m", "gauge_length_m")
)


@dataclass(frozen=True)
class FibreReach:
    """How far along the fibre trains are heard.

    When all trains stop being heard at one place short of the usual end, the fibre is taken to be cut there.

    Each distance is a chainage, negated if chainage falls along the fibre, so that distances always grow away
    from the interrogator.
    """

    map_version: str
    usual_m: float
    short_m: tuple[float, ...]
    """How far along the fibre each of the latest trains was heard, for the unbroken run of trains that were
    not heard as far as `usual_m`.
    """


FIBRE_REACH = Fact(
    "reach", JsonForm(FibreReach, Key("map", "map_version"), "usual_m", Key("short_m", load=tuple))
)


@dataclass(frozen=True)
class LastGoodLedger:
    """The ledger as the daemon last read it, so that a faulty edit cannot stop the daemon's next start."""

    entries: tuple[Entry, ...]


_ENTRY = JsonForm(
    Entry,
    "kind",
    "chainage_m",
    "found",
    "repaired",
    "note",
    "track",
    "length_m",
    "slab",
    "grade",
    "repair_window_s",
    "unknown_track",
)
LAST_GOOD_LEDGER = Fact("ledger", JsonForm(LastGoodLedger, _ENTRY.listed_under("entries")))


@dataclass(frozen=True)
class TieTable:
    """The version of the track map that was last read from the site's table of tie points."""

    version: str


TIE_TABLE = Fact("track_map_file", JsonForm(TieTable, "version"))


@dataclass(frozen=True)
class BaselineSpacing:
    """The distance between the channels from which one section's baseline for one direction is learned."""

    section: int
    direction: int
    spacing_m: float
    by_fibre: bool


@dataclass(frozen=True)
class BaselineSpacings:
    """The channel spacing of every baseline. A scan with another spacing starts all the baselines afresh."""

    spacings: tuple[BaselineSpacing, ...]


_SPACING = JsonForm(BaselineSpacing, "section", "direction", "spacing_m", "by_fibre")
BASELINE_SPACINGS = Fact("spacings", JsonForm(BaselineSpacings, _SPACING.listed_under("spacings")))


@dataclass(frozen=True)
class SpacingChanges:
    """The times at which the distance between channels changed."""

    times: tuple[float, ...]


SPACING_CHANGES = Fact("respaced", JsonForm(SpacingChanges, Key("times", load=tuple)))


@dataclass(frozen=True)
class LearningBasis:
    """The maps and the kind of scans that the baselines were learned from.

    If the track maps or the kind of scans change, the baselines must be relearned.
    """

    maps_version: str
    bands: int
    simulated: bool


LEARNING_BASIS = Fact("learned_from", JsonForm(LearningBasis, "maps_version", "bands", "simulated"))


@dataclass(frozen=True)
class RelearningProgress:
    """How far the baselines have been relearned.

    The progress stays in the store until the scans that arrived during relearning have been scored too.
    """

    share_done: float


RELEARNING = Fact("relearning", JsonForm(RelearningProgress, "share_done"))


@dataclass(frozen=True)
class TrainingInputs:
    """What the last candidate model was trained on, so that a night with nothing new can be skipped."""

    settings_digest: str
    data_digest: str
    live_version: str | None
    """The model that was in use when the last training ended.

    If a different model is in use now, a person must have chosen it.
    """


TRAINING_INPUTS = Fact(
    "trained_on", JsonForm(TrainingInputs, "settings_digest", "data_digest", "live_version")
)


@dataclass(frozen=True)
class LastTraining:
    """When the nightly training last ran to its end, and what came of it."""

    finished_at: float
    outcome: Literal["promoted", "refused", "skipped"]
    reason: str | None


LAST_TRAINING = Fact("training", JsonForm(LastTraining, "finished_at", "outcome", "reason"))


@dataclass(frozen=True)
class LastGeometryJob:
    """When an inspection was last taken in, or the inbox was last emptied without a refusal."""

    finished_at: float


LAST_GEOMETRY_JOB = Fact("geometry", JsonForm(LastGeometryJob, "finished_at"))


@dataclass(frozen=True)
class NewStore:
    """Marks a store that the daemon has not yet checked for being a lost one's replacement."""

    replaces_lost: bool
    """Whether this computer showed signs of an earlier store when this one was created."""


NEW_STORE = Fact("new_store", JsonForm(NewStore, "replaces_lost"))


@dataclass(frozen=True)
class TrafficRecords:
    """The usual and the recent traffic of every section and track. It is relearned with the baselines."""

    records: tuple[Traffic, ...]


_TRAFFIC = JsonForm(
    Traffic, "section", "track", "time", "last_scan", "usual", "today", "days", "trains", "others_per_train",
    "usual_noise_db", "train_db", "is_drowned", "unpaid", "due", "due_in_gaps", "others", "diverted_at",
    "is_reported", "is_accepted", "due_at_full_rate", "first_scan", "first_trains_per_hour",
)  # fmt: skip
TRAFFIC = Fact("traffic", JsonForm(TrafficRecords, _TRAFFIC.listed_under("records")))
