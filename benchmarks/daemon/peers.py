"""Measures what SciPy and xdas need just to band-pass the rows in one band and take each message's RMS."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.signal import butter, sosfilt

from tests.support.external_paths import XDAS_PYTHON

RATE_HZ = 2000.0
BAND_PASS_SOS = butter(2, (16, 150), "bandpass", fs=RATE_HZ, output="sos")
XDAS_FORMS = 2
"""The number of ways of filtering that `peers_xdas.py` times, each on an equal share of the rows."""
SCIPY_ROUNDS = 5


def scipy_costs(samples: NDArray[Any], rows_per_message: int) -> dict[str, float]:
    """Return SciPy's median CPU seconds per second of `samples` (indexed by time and channel), in each
    precision.
    """
    costs = {}
    for dtype in ("float64", "float32"):
        sections = BAND_PASS_SOS.astype(dtype)
        state = np.zeros((len(BAND_PASS_SOS), 2, samples.shape[1]), dtype)
        rounds = []
        for _ in range(SCIPY_ROUNDS):
            began = time.process_time()
            for first in range(0, len(samples), rows_per_message):
                filtered, state = sosfilt(sections, samples[first : first + rows_per_message], 0, state)
                np.sqrt(np.einsum("tc,tc->c", filtered, filtered) / len(filtered))
            rounds.append(time.process_time() - began)
        costs[dtype] = float(np.median(rounds)) * RATE_HZ / len(samples)
    return costs


def xdas_costs(
    endpoint: str, seconds: int, rows_per_message: int, publish: Callable[[], object]
) -> dict[str, float]:
    """Return xdas's CPU seconds per second of data, receiving included, for each way of filtering.

    `publish` must send `seconds` of rows to `endpoint`.
    """
    messages = round(seconds * RATE_HZ) // rows_per_message // XDAS_FORMS
    script = Path(__file__).with_name("peers_xdas.py")
    command = [
        str(XDAS_PYTHON),
        "-I",
        str(script),
        endpoint,
        str(messages),
        json.dumps(BAND_PASS_SOS.tolist()),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as peer:
        try:
            publish()
            printed, _ = peer.communicate(timeout=600)
        finally:
            peer.kill()
    return {form: cost * RATE_HZ / rows_per_message for form, cost in json.loads(printed).items()}
