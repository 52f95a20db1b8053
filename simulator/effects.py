"""The settings that say how much weather, seasons, restarts and traffic change a simulated line."""

from dataclasses import dataclass, fields, replace

from simulator.events import Event
from slabwatch.errors import SlabwatchError

MAX_SIZE = 4.0
"""The largest multiple of its usual size that an effect may be given."""


@dataclass(frozen=True)
class Effects:
    """The size of each effect, as a multiple of the usual size that docs/simulator.md gives. 0 turns it off.

    A field is a fixed random pattern of gain along the track.
    """

    rain: float = 1.0
    """The field that every rain adds outside tunnels."""
    rain_noise: float = 1.0
    """The rise of the noise floor while rain falls."""
    rain_variation: float = 1.0
    """The field that is each rain's own."""
    rain_tilt: float = 1.0
    """The shift from the high band to the low one on wet ground."""
    restarts: float = 1.0
    """The fine field that is drawn afresh at each restart of the interrogator."""
    stock: float = 1.0
    """The field of each type of train other than the usual one."""
    slow_trains: float = 1.0
    """The field of slow trains. At 0 there are no speed restrictions either."""
    single_line: float = 1.0
    """How long single-line working lasts."""
    seasons: float = 1.0
    """The field that follows the time of year."""
    drift: float = 1.0
    """How far the fibre's temperature moves every position."""
    viaducts: float = 1.0
    """The change that the day's heat makes on viaducts."""
    tunnels: float = 1.0
    """The field that comes and goes over weeks in tunnels."""
    events: tuple[Event, ...] | None = None
    """The only events that happen. With None, events fall at times drawn from the line's seed."""

    def __post_init__(self) -> None:
        for name in EFFECT_NAMES:
            if not 0 <= (size := getattr(self, name)) <= MAX_SIZE:
                raise SlabwatchError(f"the size of {name} is {size:g}; the simulator takes 0 to {MAX_SIZE:g}")

    def scaled(self, factor: float = 1.0, /, **factors: float) -> "Effects":
        """Multiply every size by `factor`, except that each named effect is multiplied by its own factor.

        For example, `scaled(0, rain=2)` leaves only the rain's field, at twice its size.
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
"""A line that holds still, with every effect off."""
