"""The settings that say how much weather, seasons, restarts and traffic change a simulated line."""

from dataclasses import dataclass, fields, replace

from simulator.events import Event
from slabwatch.errors import SlabwatchError

MAX_SIZE = 4.0
"""The largest multiple of its usual size that an effect may be given."""


@dataclass(frozen=True)
class Effects:
    """The size of each effect, as a multiple of the usual size that docs/simulator.md gives. A size of 0
    turns an effect off.

    Most effects add a fixed random pattern of gain along the track, which the docs call a *field*.
    """

    rain: float = 1.0
    """The size of the pattern of gain along the track that every rain adds outside tunnels."""
    rain_noise: float = 1.0
    """The rise of the noise floor while rain falls."""
    rain_variation: float = 1.0
    """The size of a further pattern of gain along the track, which differs from one rain to the next."""
    rain_tilt: float = 1.0
    """How much wet ground strengthens the low frequency band and weakens the high one."""
    restarts: float = 1.0
    """The size of the fine pattern of gain along the fibre that is drawn afresh at each restart of the
    interrogator.
    """
    stock: float = 1.0
    """The size of the pattern of gain along the track that each type of train adds, other than the usual
    type.
    """
    slow_trains: float = 1.0
    """The size of the pattern of gain along the track that slow trains add. A size of 0 also turns speed
    restrictions off.
    """
    single_line: float = 1.0
    """How long single-line working lasts."""
    seasons: float = 1.0
    """The size of the pattern of gain along the track that comes and goes with the time of year."""
    drift: float = 1.0
    """How far the fibre's temperature moves every position."""
    viaducts: float = 1.0
    """The change that the day's heat makes on viaducts."""
    tunnels: float = 1.0
    """The size of the pattern of gain in tunnels that comes and goes over weeks."""
    events: tuple[Event, ...] | None = None
    """The rains, restarts and other events that happen, in place of random ones. If `events` is None, events
    fall at times drawn from the line's seed.
    """

    def __post_init__(self) -> None:
        for name in EFFECT_NAMES:
            if not 0 <= (size := getattr(self, name)) <= MAX_SIZE:
                raise SlabwatchError(f"the size of {name} is {size:g}; the simulator takes 0 to {MAX_SIZE:g}")

    def scaled(self, factor: float = 1.0, /, **factors: float) -> "Effects":
        """Multiply every size by `factor`, except that each named effect is multiplied by its own factor.

        For example, `scaled(0, rain=2)` leaves only the effect `rain`, at twice its size.
        """
        if unknown := sorted(factors.keys() - set(EFFECT_NAMES)):
            raise SlabwatchError(f'unknown effect "{unknown[0]}"; expected {", ".join(EFFECT_NAMES)}')
        return replace(
            self, **{name: getattr(self, name) * factors.get(name, factor) for name in EFFECT_NAMES}
        )

    def with_events(self, *events: Event) -> "Effects":
        """Return the same sizes with these events and no others."""
        return replace(self, events=events)


EFFECT_NAMES = tuple(field.name for field in fields(Effects) if field.name != "events")
USUAL = Effects()
"""Every effect at its usual size, which is the default."""
STILL = USUAL.scaled(0)
"""The settings with every effect off, so that weather, seasons, restarts and traffic do not change the
line.
"""
