"""Publishes simulated or recorded rows over ZeroMQ, as an interrogator would."""

import json
import random
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import zmq
from numpy.typing import NDArray

from slabwatch.errors import SlabwatchError

ASN_TYPES = {"int16": "short", "int32": "int", "int64": "long", "float32": "float", "float64": "double"}
"""The name that an `asn` header gives to each NumPy sample type."""
QUEUE_BYTES = 64_000_000
"""The most memory that unsent messages may take while a subscriber is slow."""


@dataclass(frozen=True)
class SentCounts:
    """How much one call of `Publisher.publish` sent.

    `leftover_rows` counts the rows that were not sent because they came just before a gap or the end, and
    were too few to fill an `asn` message.
    """

    messages: int
    rows: int
    leftover_rows: int


class Publisher:
    """A bound ZeroMQ socket that plays the part of an interrogator.

    The publisher never drops rows. For a slow subscriber, the publisher waits up to `timeout_s`, and then
    fails. As from a bridge that stamps by a PC's clock, each timestamp can be out by up to `stamp_jitter_s`
    either way, and be rounded down to a multiple of `stamp_step_s`. `header` adds or replaces header keys.
    """

    def __init__(
        self,
        endpoint: str = "tcp://127.0.0.1:*",
        *,
        channels: int,
        rate_hz: float,
        spacing_m: float,
        dtype: str = "int16",
        protocol: Literal["asn", "raw"] = "asn",
        rows_per_message: int = 100,
        push: bool = False,
        simulated: bool = True,
        timeout_s: float = 30.0,
        stamp_step_s: float = 0.0,
        stamp_jitter_s: float = 0.0,
        header: Mapping[str, Any] | None = None,
    ) -> None:
        self._asn = protocol == "asn"
        if self._asn and (push or dtype not in ASN_TYPES):
            raise SlabwatchError(
                f"asn carries {', '.join(ASN_TYPES)} to subscribers; use raw for anything else"
            )
        self._dtype = np.dtype(dtype).newbyteorder("<")
        self._channels = channels
        row_bytes = channels * self._dtype.itemsize
        if not 1 <= rows_per_message <= QUEUE_BYTES // row_bytes:
            raise SlabwatchError(
                f"rows_per_message is {rows_per_message}; use 1 to {QUEUE_BYTES // row_bytes}"
            )
        self._row_ns = 1e9 / rate_hz
        self._rows_per_message = rows_per_message
        self._timeout_s = timeout_s
        self._push = push
        self._stamp_step_ns, self._stamp_jitter_ns = max(1, round(stamp_step_s * 1e9)), stamp_jitter_s * 1e9
        self._rng = random.Random(0)
        self._subscribed = False
        self._context = zmq.Context()
        self._socket = self._context.socket(
            zmq.PUSH if push else zmq.XPUB
        )  # XPUB is a PUB that sees subscribers
        self._socket.sndhwm = max(2, min(QUEUE_BYTES // row_bytes, round(2 * rate_hz)) // rows_per_message)
        self._socket.sndtimeo = round(timeout_s * 1000)
        if not push:
            self._socket.setsockopt(zmq.XPUB_NODROP, 1)
        if self._asn:
            usual = {
                "nChannels": channels,
                "nPackagesPerMessage": rows_per_message,
                "bytesPerPackage": row_bytes,
                "dataType": ASN_TYPES[dtype],
                "dt": 1 / rate_hz,
                "dtUnit": "s",
                "dx": spacing_m,
                "dxUnit": "m",
                "roiTable": [{"roiStart": 0, "roiEnd": channels - 1, "roiDec": 1}],
                "simulated": simulated,
            }
            self._socket.setsockopt(zmq.XPUB_WELCOME_MSG, json.dumps({**usual, **(header or {})}).encode())
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self.close(flush=False)
            raise SlabwatchError(f"cannot publish at {endpoint}: {zmq.strerror(error.errno or 0)}") from error
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close(flush=error_type is None)

    def wait_for_subscriber(self) -> None:
        """Block until a subscriber has connected, or fail after `timeout_s`."""
        event = zmq.POLLOUT if self._push else zmq.POLLIN
        self._subscribed = self._subscribed or bool(self._socket.poll(round(self._timeout_s * 1000), event))
        if not self._subscribed:
            raise SlabwatchError(f"nothing subscribed to {self.endpoint} within {self._timeout_s:g} s")

    def publish(self, blocks: Iterable[tuple[int, NDArray[Any]]], pace: float | None = 1.0) -> SentCounts:
        """Send blocks at `pace` times real time, or as fast as they are read if `pace` is None or 0.

        Each block is its first row's time in Unix nanoseconds, and its rows (indexed by time and channel).
        """
        self.wait_for_subscriber()
        messages = sent_rows = leftover_rows = 0
        origin: tuple[int, float] | None = None
        for first_ns, rows in self._messages(blocks):
            if self._asn and len(rows) < self._rows_per_message:
                leftover_rows += len(rows)
                continue
            origin = origin or (first_ns, time.monotonic())
            if pace:  # a message is due once its last row has been measured
                due = origin[1] + (first_ns - origin[0] + len(rows) * self._row_ns) / 1e9 / pace
                if (early_s := due - time.monotonic()) > 0:
                    time.sleep(early_s)
            try:
                self._socket.send(b"".join((self._stamp(first_ns), rows.data)) if self._asn else rows.data)
            except zmq.Again as error:
                raise self._stalled_error() from error
            messages = messages + 1
            sent_rows = sent_rows + len(rows)
        return SentCounts(messages, sent_rows, leftover_rows)

    def close(self, flush: bool = True) -> None:
        """Close the socket. With `flush`, first wait until every published message has been sent."""
        began = time.monotonic()
        self._context.destroy(linger=round(self._timeout_s * 1000) if flush else 0)
        if flush and time.monotonic() - began >= 0.99 * self._timeout_s:
            raise self._stalled_error()

    def _stamp(self, first_ns: int) -> bytes:
        stamp_ns = first_ns + round(self._stamp_jitter_ns * self._rng.uniform(-1, 1))
        return struct.pack("<Q", stamp_ns - stamp_ns % self._stamp_step_ns)

    def _stalled_error(self) -> SlabwatchError:
        return SlabwatchError(f"the subscriber to {self.endpoint} left rows unread for {self._timeout_s:g} s")

    def _messages(self, blocks: Iterable[tuple[int, NDArray[Any]]]) -> Iterator[tuple[int, NDArray[Any]]]:
        """Cut the blocks into messages, of which only the last before a gap or the end can be short."""
        size = self._rows_per_message
        held_ns = 0
        held = np.empty((0, self._channels), self._dtype)
        for first_ns, block in blocks:
            if block.shape[1:] != (self._channels,) or block.dtype.name != self._dtype.name:
                raise SlabwatchError(
                    f"got {block.dtype} {block.shape}; expected {self._dtype} rows of {self._channels}"
                )
            rows = np.ascontiguousarray(block, self._dtype)
            if len(held) and abs(first_ns - held_ns - len(held) * self._row_ns) < self._row_ns / 2:
                first_ns = held_ns
                rows = np.concatenate([held, rows])
            elif len(held):
                yield held_ns, held
            whole = len(rows) - len(rows) % size
            for row in range(0, whole, size):
                yield first_ns + round(row * self._row_ns), rows[row : row + size]
            held_ns = first_ns + round(whole * self._row_ns)
            held = rows[whole:].copy()
        if len(held):
            yield held_ns, held
