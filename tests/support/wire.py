"""A stand-in interrogator for tests, written from the protocol so that it shares no bug with the decoder."""

import json
import select
import socket
import struct
import threading

import numpy as np
import zmq

START_NS = 1_800_000_000 * 10**9
ROW_NS = 500_000


def header(channels=4, rows=10, item_bytes=2, indent=None, **keys):
    """Return an ASN header message. `keys` add to the usual keys or replace them."""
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
    """Return an ASN data message, whose samples start `first_row` rows after START_NS."""
    return struct.pack("<Q", START_NS + first_row * ROW_NS) + samples.tobytes()


def noise(rows=10, channels=4, dtype="<i2", seed=0):
    """Return seeded random samples by (row, channel)."""
    return np.random.default_rng(seed).normal(0, 100, (rows, channels)).astype(dtype)


class Interrogator:
    """Publishes any bytes, and greets each subscriber with `welcome`. A `queue` of 0 never drops messages."""

    def __init__(self, endpoint, welcome=None, queue=0):
        self._context = zmq.Context()
        self.socket = self._context.socket(zmq.XPUB)
        self.socket.sndhwm, self.socket.xpub_verbose = queue, 1
        if welcome:
            self.socket.setsockopt(zmq.XPUB_WELCOME_MSG, welcome)
        self.socket.bind(endpoint)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._context.destroy(linger=0)

    def subscribed(self):
        """Return whether a new subscription has arrived."""
        return bool(self.socket.poll(10)) and self.socket.recv() == b"\x01"

    def send(self, *messages):
        for message in messages:
            self.socket.send(message, copy=False)


class Link:
    """Relays connections to an endpoint, and can go silent without closing them, as a pulled cable does."""

    def __init__(self, endpoint):
        self.target = "127.0.0.1", int(endpoint.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self._peers, self._sockets, self._closing = {}, [self._listener], False
        self._thread = threading.Thread(target=self._relay)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()
        for each in self._sockets:
            each.close()

    def go_silent(self):
        """Stop relaying the open connections without closing them. New connections still work."""
        self._peers = {}

    def _relay(self):
        while not self._closing:
            peers = self._peers
            for ready in select.select([self._listener, *peers], [], [], 0.05)[0]:
                if ready is self._listener:
                    near, far = ready.accept()[0], socket.create_connection(self.target)
                    self._sockets += [near, far]
                    peers |= {near: far, far: near}
                elif ready in peers and not self._pass_on(ready, peers[ready]):
                    other = peers.pop(ready)
                    del peers[other]
                    other.close()

    @staticmethod
    def _pass_on(source, target):
        try:
            target.sendall(chunk := source.recv(1 << 16))
        except OSError:
            return False
        return bool(chunk)
