"""An interrogator's messages and socket, written from the protocol and not from the decoder."""

import json
import struct

import numpy as np
import zmq

START_NS = 1_800_000_000 * 10**9
ROW_NS = 500_000


def header(channels=4, rows=10, item_bytes=2, indent=None, **keys):
    usual = {
        "nChannels": channels,
        "nPackagesPerMessage": rows,
        "bytesPerPackage": item_bytes * channels,
        "dataType": "short",
        "dt": ROW_NS / 1e9,
        "dtUnit": "s",
        "dx": 2.0,
        "dxUnit": "m",
        "roiTable": [{"roiStart": 0, "roiEnd": channels - 1, "roiDec": 1}],
    }
    return json.dumps(usual | keys, indent=indent).encode()


def data(first_row, samples):
    return struct.pack("<Q", START_NS + first_row * ROW_NS) + samples.tobytes()


def noise(rows=10, channels=4, dtype="<i2", seed=0):
    return np.random.default_rng(seed).normal(0, 100, (rows, channels)).astype(dtype)


class Interrogator:
    """Sends any bytes at all, and greets each subscriber with `welcome`."""

    def __init__(self, endpoint, welcome=None):
        self._context = zmq.Context()
        self.socket = self._context.socket(zmq.XPUB)
        self.socket.sndhwm, self.socket.xpub_verbose = 0, 1
        if welcome:
            self.socket.setsockopt(zmq.XPUB_WELCOME_MSG, welcome)
        self.socket.bind(endpoint)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._context.destroy(linger=0)

    def subscribed(self):
        """Whether a new subscription has come."""
        return bool(self.socket.poll(10)) and self.socket.recv() == b"\x01"

    def send(self, *messages):
        for message in messages:
            self.socket.send(message, copy=False)
