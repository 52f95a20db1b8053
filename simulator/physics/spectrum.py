"""The spectrum of simulated vibration, which is the sum of four *components*: noises that each cover one
range of frequencies.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, signal

from ingest.envelope.frames import averaged_rows
from slabwatch.arrays import F32, F64

COMPONENTS_HZ = ((12.0, 50.0), (50.0, 150.0), (150.0, 450.0), (70.0, 210.0))
"""The four frequency ranges of which simulated vibration is made: low, middle, high, and one that only a
ringing spot has.
"""
COMPONENTS = len(COMPONENTS_HZ)
RINGING = 3
"""The index in `COMPONENTS_HZ` of the frequency range that only a ringing spot has."""
NOISE_PER_HZ = 0.4
"""The interrogator's white noise in counts² per hertz, which gives 20 counts RMS at 2 kHz."""


def _densities(frequency_hz: F64) -> F64:
    """Return the power per hertz (indexed by component and frequency) of each frequency range of the
    vibration. Within its range, each component's power falls as 1/f and adds up to 1.
    """
    low, high = np.transpose(COMPONENTS_HZ)[:, :, None]
    inside = (frequency_hz >= low) & (frequency_hz < high)
    return np.asarray(inside / (np.maximum(frequency_hz, low) * np.log(high / low)))


def waveforms(rng: np.random.Generator, rate_hz: float, rows: int) -> F32:
    """Return Gaussian noise (indexed by waveform and row) with one waveform for each frequency range in
    `COMPONENTS_HZ`, and then one of white noise.

    Each waveform can be repeated end to end without a jump. Power above the Nyquist frequency is left out.
    """
    white = rng.standard_normal((COMPONENTS + 1, rows), dtype=np.float32)
    gain = np.sqrt(_densities(fft.rfftfreq(rows, 1 / rate_hz)) * rate_hz / 2).astype(np.float32)
    white[:-1] = fft.irfft(fft.rfft(white[:-1]) * gain, rows)
    return white


def band_response(bands_hz: Sequence[tuple[float, float]], rate_hz: float) -> tuple[F64, F64]:
    """Return the share of power (indexed by band and component) that each of the daemon's band-pass filters
    lets through from each simulated frequency range.

    The second result is each band's noise bandwidth in Hz. The two results let the simulator compute a scan's
    amplitudes without filtering any rows.
    """
    step_hz = 0.25
    frequency_hz = np.arange(step_hz / 2, rate_hz / 2, step_hz)
    averaged = averaged_rows(rate_hz)
    filter_hz = rate_hz / averaged
    filters = (signal.butter(2, band, "bandpass", fs=filter_hz, output="sos") for band in bands_hz)
    passed = np.array([np.abs(signal.freqz_sos(sos, frequency_hz, fs=filter_hz)[1]) ** 2 for sos in filters])
    passed *= np.abs(signal.freqz(np.full(averaged, 1 / averaged), 1, frequency_hz, fs=rate_hz)[1]) ** 2
    return passed @ _densities(frequency_hz).T * step_hz, passed.sum(axis=1) * step_hz
