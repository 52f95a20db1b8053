"""The vibration's spectrum: four components, their waveforms, and what band-passes make of them."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, signal

from ingest.envelope.frames import averaged_rows
from slabwatch.arrays import F32, F64

COMPONENTS_HZ = ((12.0, 50.0), (50.0, 150.0), (150.0, 450.0), (70.0, 210.0))  # low, middle, high, ringing
COMPONENTS = len(COMPONENTS_HZ)
RINGING = 3
NOISE_PER_HZ = 0.4  # counts² a hertz, white: 20 counts RMS at 2 kHz


def _densities(frequency_hz: F64) -> F64:
    """Power a hertz [component, frequency]: each falls as 1/f between its edges, and adds up to 1."""
    low, high = np.transpose(COMPONENTS_HZ)[:, :, None]
    inside = (frequency_hz >= low) & (frequency_hz < high)
    return np.asarray(inside / (np.maximum(frequency_hz, low) * np.log(high / low)))


def waveforms(rng: np.random.Generator, rate_hz: float, rows: int) -> F32:
    """Gaussian noise [component, row] that loops without a seam, less what lies above Nyquist; then white."""
    white = rng.standard_normal((COMPONENTS + 1, rows), dtype=np.float32)
    gain = np.sqrt(_densities(fft.rfftfreq(rows, 1 / rate_hz)) * rate_hz / 2).astype(np.float32)
    white[:-1] = fft.irfft(fft.rfft(white[:-1]) * gain, rows)
    return white


def band_response(bands_hz: Sequence[tuple[float, float]], rate_hz: float) -> tuple[F64, F64]:
    """For the envelope's band-passes: the power let through [band, component], and each width in Hz."""
    step_hz = 0.25
    frequency_hz = np.arange(step_hz / 2, rate_hz / 2, step_hz)
    averaged = averaged_rows(rate_hz)
    filter_hz = rate_hz / averaged
    filters = (signal.butter(2, band, "bandpass", fs=filter_hz, output="sos") for band in bands_hz)
    passed = np.array([np.abs(signal.freqz_sos(sos, frequency_hz, fs=filter_hz)[1]) ** 2 for sos in filters])
    passed *= np.abs(signal.freqz(np.full(averaged, 1 / averaged), 1, frequency_hz, fs=rate_hz)[1]) ** 2
    return passed @ _densities(frequency_hz).T * step_hz, passed.sum(axis=1) * step_hz
