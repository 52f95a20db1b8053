"""The ZeroMQ socket, and its traps."""

import time
from collections import Counter
from typing import Self

import structlog
import zmq

from ingest.asn import AsnDecoder
from ingest.raw import RawDecoder
from ingest.rows import MAX_MESSAGE_BYTES, REJECTIONS, RejectedError, Rows
from slabwatch.config import Source
from slabwatch.errors import SlabwatchError

log = structlog.get_logger()

WAIT_MS = 100
NEVER_MS = 3_600_000
HEADER_WAIT_S = 1.0
RENEW_S = 10.0
"""With no rows for this long, the socket is replaced: one can stay silent for good after a network loss."""
QUEUE_S, QUEUE_BYTES, FIRST_QUEUE = 8.0, 512 << 20, 100_000
WIRE_LIMIT_BYTES = 2 * MAX_MESSAGE_BYTES
"""libzmq drops the connection rather than take in a message this long."""
COMPLAIN_EVERY_S = 30.0


class Subscriber:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._decoder = AsnDecoder(source.spacing_m) if source.protocol == "asn" else RawDecoder(source)
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.linger = 0
        self._socket: zmq.Socket[bytes]
        self._link_events: zmq.Socket[bytes]
        self._sockets, self._sized_for, self._renew_at = 0, 0, 0.0
        self._complain_at: dict[str, float] = {}
        self.rejected = Counter(dict.fromkeys(REJECTIONS, 0))

    def __enter__(self) -> Self:
        self._connect()
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy(linger=0)

    @property
    def message_s(self) -> float:
        """How much data a message holds."""
        return self._decoder.message_s

    def receive(self) -> list[Rows]:
        """The rows of the next message; none if it has none, or if none comes within a moment."""
        try:
            message = self._socket.recv(copy=False)
        except zmq.Again:
            if self._link_events.poll(0) or time.monotonic() > self._renew_at:
                self._renew()
            return self._decoder.idle()
        try:
            if len(message) > MAX_MESSAGE_BYTES:
                raise RejectedError("oversized", f"{len(message)} bytes; the limit is {MAX_MESSAGE_BYTES}")
            rows = self._decoder.decode(message.buffer)
        except RejectedError as error:
            self._reject(error)
            return []
        self._renew_at = time.monotonic() + RENEW_S + 2 * self.message_s
        if not self._sized_for / 2 < self._decoder.message_bytes < self._sized_for * 2:
            self._sized_for = self._decoder.message_bytes
            self._socket.rcvhwm = max(2, min(round(QUEUE_S / self.message_s), QUEUE_BYTES // self._sized_for))
        return rows

    def _reject(self, error: RejectedError) -> None:
        self.rejected[error.reason] += 1
        now = time.monotonic()
        if now >= self._complain_at.get(error.reason, now):
            self._complain_at[error.reason] = now + COMPLAIN_EVERY_S
            log.warning(
                "message dropped", reason=error.reason, cause=str(error), count=self.rejected[error.reason]
            )
        if error.reason == "no_header":
            self._renew_at = min(self._renew_at, now + HEADER_WAIT_S)
        if now > self._renew_at:
            self._renew()

    def _renew(self) -> None:
        self._socket.disable_monitor()
        self._link_events.close()
        self._socket.close()
        self._connect()

    def _connect(self) -> None:
        self._decoder.forget()
        socket = self._socket = self._context.socket(zmq.PULL if self._source.socket == "pull" else zmq.SUB)
        # No heartbeats: with a full queue they abort the process (libzmq 3937).
        socket.rcvtimeo, socket.maxmsgsize = WAIT_MS, WIRE_LIMIT_BYTES
        socket.ipv6 = "[" in self._source.endpoint
        # The queue is sized by the first message. It starts long, as lengthening a full one stalls it.
        socket.rcvhwm, self._sized_for = FIRST_QUEUE, 0
        # Left to itself libzmq would reconnect unseen, and data of a new layout could meet the old header.
        socket.reconnect_ivl = NEVER_MS
        self._sockets += 1
        self._link_events = socket.get_monitor_socket(
            zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED, f"inproc://link-{self._sockets}"
        )
        if socket.type == zmq.SUB:
            socket.subscribe(b"")
        try:
            socket.connect(self._source.endpoint)
        except zmq.ZMQError as error:
            raise SlabwatchError(f"source.endpoint {self._source.endpoint}: {error}") from error
        self._renew_at = time.monotonic() + RENEW_S
