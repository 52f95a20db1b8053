"""The frequency bands in which each channel's energy is measured."""

BANDS_HZ = ((16.0, 50.0), (50.0, 150.0), (150.0, 450.0))
"""The lower and upper edge of each frequency band. A scan keeps all three bands, because a defect changes the
balance between them.
"""
TRACKED_BANDS = 2
"""Trains are followed in this many of the lowest bands (up to 150 Hz), which hold most of their energy."""


def bands_at(rate_hz: float) -> list[tuple[float, float]]:
    """Return the frequency bands that can be measured at this row rate: those with at least half an octave
    below 90% of the Nyquist frequency.
    """
    top_hz = 0.45 * rate_hz
    bands = [(low, min(high, top_hz)) for low, high in BANDS_HZ if top_hz >= low * 2**0.5]
    return bands or [(top_hz / 4, top_hz)]
