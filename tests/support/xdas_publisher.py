"""Sends a `.npy` file with xdas's own ASN publisher. Run by xdas's interpreter, and never imported.

xdas_publisher.py ENDPOINT FILE RATE_HZ SPACING_M START_NS
"""

import sys

import numpy as np
import xdas
from xdas.io.asn import ZMQPublisher

ROWS = 400

endpoint, path, rate_hz, spacing_m, start_ns = sys.argv[1:]
samples = np.load(path)
row = np.timedelta64(round(1e9 / float(rate_hz)), "ns")
start, (count, channels) = np.datetime64(int(start_ns), "ns"), samples.shape
coords = {
    "time": {"tie_indices": [0, count - 1], "tie_values": [start, start + (count - 1) * row]},
    "distance": {"tie_indices": [0, channels - 1], "tie_values": [0.0, (channels - 1) * float(spacing_m)]},
}
recording = xdas.DataArray(samples, coords)
with ZMQPublisher(endpoint) as publisher:
    publisher.wait_for_subscribers()
    for first in range(0, count, ROWS):
        publisher.submit(recording[first : first + ROWS])
    sys.stdin.read()  # closing would drop what is still queued
