"""Recognises steady tones and common-mode noise in one second of a few channels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slabwatch.arrays import F32

Spectra = NDArray[np.complex64]

MIN_PROMINENCE = 40.0
"""A tone's spectral line has at least this many times the power of the frequencies around it."""
WIDESPREAD_SHARE = 0.25
"""A tone matters if, in this share of the channels, its line is as loud as the broad noise in the bands used
for tracking. Fainter tones on fewer channels, as from an idling bus, are left in.
"""
LOUD_TONE_RATIO = 20.0
"""A tone also matters if its line has this many times the power of that noise, in `LOUD_TONE_CHANNELS`."""
LOUD_TONE_CHANNELS = 3
"""A loud tone must show in this many of the examined channels, so that one odd channel sets no notch."""
NEIGHBOURHOOD_BINS = 16
"""A line is compared with the median of a run of this many frequencies, which are about 1 Hz apart."""
LINE_BINS = np.arange(-2, 3)
"""The frequencies around its peak over which the Hann window spreads a tone."""
MAX_TONES = 12
"""No more tones than this are taken out, strongest first, which bounds the CPU time."""
MIN_COMMON_SHARE = 0.4
"""Noise is common-mode if one waveform explains this share of the power in the median channel."""
MIN_COMMON_CHANNELS = 16
"""Common-mode noise is sought only among this many channels or more, since a train is common to fewer."""
POWER_ITERATIONS = 4
"""The common waveform is refined this many times, which is enough for one that dominates."""


@dataclass(frozen=True)
class Interference:
    """What one second of rows showed."""

    tones_hz: list[float]
    pattern: F32 | None
    """How strongly each examined channel carries the common-mode noise, or None if there is none."""


def search(differences: F32, rate_hz: float, band_hz: tuple[float, float], tracked_hz: float) -> Interference:
    """Find the interference in (row, channel) differences, each a row less the one two before it.

    Tones are sought within `band_hz`. Trains are followed in the part of that band below `tracked_hz`.
    """
    from scipy import fft  # imported late: scans files do not need it

    rows = len(differences)
    bin_hz, scale = rate_hz / rows, np.abs(differences).max(axis=0)
    is_live = np.isfinite(scale) & (scale > 0)
    # The bins reach a little past the band, since a tone just outside it still leaks in.
    first, stop = max(1, int(0.6 * band_hz[0] / bin_hz)), int(band_hz[1] / bin_hz)
    stop -= (stop - first) % NEIGHBOURHOOD_BINS
    if stop <= first or not is_live.any():
        return Interference([], None)
    window = np.hanning(rows + 1)[:-1].astype(np.float32)
    spectra = fft.rfft(differences.T[is_live] / scale[is_live, None] * window)[:, first:stop]
    response = np.sin(2 * np.pi * np.arange(first, stop, dtype=np.float32) / rows)  # that of the differences
    spectra /= response
    tracked = slice(max(0, round(band_hz[0] / bin_hz) - first), int(tracked_hz / bin_hz) - first)
    tones, pattern = _take_out_tones(spectra, response, tracked), None
    if (waveform := _common_waveform(spectra, tracked)) is not None:
        gains = (spectra[:, tracked] @ waveform[tracked].conj()).real / np.linalg.norm(waveform[tracked]) ** 2
        spectra -= np.outer(gains, waveform)
        tones += _take_out_tones(spectra, response, tracked)  # those that the common-mode noise had hidden
        pattern = np.zeros(len(scale), np.float32)
        pattern[is_live] = gains * (scale[is_live] / scale[is_live].max())
        pattern /= np.median(np.abs(pattern[is_live]))
    return Interference([(first + tone) * bin_hz for tone in tones], pattern)


def _take_out_tones(spectra: Spectra, response: F32, tracked: slice) -> list[float]:
    """Blank the tones in (channel, bin) spectra, and return their fractional bins, strongest first.

    `response` is what each bin has been divided by, which skews a line's shape.
    """
    power = spectra.real**2 + spectra.imag**2
    runs = np.sort(power.reshape(len(power), -1, NEIGHBOURHOOD_BINS))
    around = runs[:, :, NEIGHBOURHOOD_BINS // 2].repeat(NEIGHBOURHOOD_BINS, axis=1)
    rest = around[:, tracked].sum(axis=1, keepdims=True)
    is_line = (power > MIN_PROMINENCE * around) & (power > rest)
    matters = is_line.sum(axis=0) >= WIDESPREAD_SHARE * len(power)
    matters |= (is_line & (power > LOUD_TONE_RATIO * rest)).sum(axis=0) >= LOUD_TONE_CHANNELS
    rest += np.float32(1e-20)
    tones = []
    for at in np.flatnonzero(matters[1:-1]) + 1:
        heard = is_line[:, at]
        below, peak, above = np.sqrt((power[heard, at - 1 : at + 2] / rest[heard]).sum(axis=0)).tolist()
        if below < peak >= above:
            # Under a Hann window, a tone's three highest amplitudes give its frequency.
            left, middle, right = (response[at - 1 : at + 2] * (below, peak, above)).tolist()
            tones.append((peak, int(at) + 2 * (right - left) / (left + 2 * middle + right)))
    tones.sort(reverse=True)
    # Notches are of no use against a dense comb of lines that are all alike.
    least = 2 * tones[MAX_TONES][0] if len(tones) > MAX_TONES else 0.0
    bins = [at for peak, at in tones[:MAX_TONES] if peak > least]
    for at in bins:
        spectra[:, np.clip(round(at) + LINE_BINS, 0, spectra.shape[1] - 1)] = 0
    return bins


def _common_waveform(spectra: Spectra, tracked: slice) -> Spectra | None:
    """Return the spectrum of the waveform that (channel, bin) spectra share, if one dominates."""
    if len(spectra) < MIN_COMMON_CHANNELS:
        return None
    parts = np.ascontiguousarray(spectra[:, tracked]).view(np.float32)
    sizes = np.sqrt(np.einsum("cb,cb->c", parts, parts)) + np.float32(1e-15)
    correlation = (parts @ parts.T) / np.outer(sizes, sizes)
    loadings = correlation[np.abs(correlation).sum(axis=1).argmax()]
    for _ in range(POWER_ITERATIONS):
        product = correlation @ loadings
        loadings = product / np.sqrt(max(loadings @ product, 1e-20))
    is_common = np.sort(loadings**2)[len(loadings) // 2] >= MIN_COMMON_SHARE
    return np.asarray((loadings / sizes) @ spectra) if is_common else None
