"""The ZeroMQ socket, and its traps."""

import time
from collections import Counter
from typing import Self

import structlog
import zmq
from zmq.utils.monitor import recv_monitor_message

from ingest.rows import MAX_MESSAGE_BYTES, REJECTIONS, RejectedError, Rows
from ingest.stream.asn import AsnDecoder
from ingest.stream.raw import RawDecoder
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Source

log = structlog.get_logger()

WAIT_MS = 100
BATCH_MESSAGES, BATCH_BYTES = 500, 16 << 20
FASTEST_LIVE, PACE_S = 2.0, 1.0
"""A stream is live until it is this many seconds ahead of that many times real time."""
NEVER_MS = 3_600_000
HEADER_WAIT_S = 1.0
RENEW_S = 10.0
"""With no rows for this long, the socket is replaced: one can stay silent for good after a network loss."""
QUEUE_S, QUEUE_BYTES, FIRST_QUEUE = 8.0, 512 << 20, 100_000
WIRE_LIMIT_BYTES = 2 * MAX_MESSAGE_BYTES
"""libzmq drops the connection rather than take in a message this long."""
COMPLAIN_EVERY_S = 30.0


class _Queue:
    """Keeps a socket's high-water mark at so many seconds and bytes, whatever the messages' size.

    libzmq's reader reports its progress only at each multiple of half the mark. A writer held back
    with no such multiple left in the queue would wait for good. So the mark is shortened only soon after
    a report, and lengthened only just before one.
    """

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket
        self._length = socket.rcvhwm = FIRST_QUEUE
        self._read = self._unreported = 0

    def count(self) -> None:
        self._read += 1
        self._unreported = self._unreported + 1 if self._read % (self._length // 2) else 0

    def fit(self, message_s: float, message_bytes: int) -> None:
        quarter = max(1, min(round(QUEUE_S / message_s), QUEUE_BYTES // message_bytes, FIRST_QUEUE) // 4)
        shorten = 8 * quarter <= self._length and self._unreported <= quarter
        lengthen = 2 * quarter >= self._length and (self._read + 1) % (2 * quarter) == 0
        if shorten or lengthen:
            self._length = self._socket.rcvhwm = 4 * quarter


class _Pace:
    """Tells a live stream from a recording that is played fast, which would overrun a queue left unread."""

    def __init__(self) -> None:
        self._ahead_s, self._at = 2 * PACE_S, time.monotonic()

    def count(self, message_s: float, now: float) -> None:
        ahead_s = self._ahead_s + message_s - FASTEST_LIVE * (now - self._at)
        self._ahead_s, self._at = min(max(ahead_s, 0), 2 * PACE_S), now

    @property
    def is_live(self) -> bool:
        return self._ahead_s < PACE_S


class Subscriber:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._decoder = AsnDecoder(source.spacing_m) if source.protocol == "asn" else RawDecoder(source)
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.linger = 0
        self._socket: zmq.Socket[bytes]
        self._link_events: zmq.Socket[bytes]
        self._queue: _Queue
        self._sockets, self._renew_at, self._drained = 0, 0.0, False
        self._pace = _Pace()
        self._complain_at: dict[object, float] = {}
        self.rejected = Counter(dict.fromkeys(REJECTIONS, 0))
        self.last_rejection: str | None = None
        self.disconnects = 0

    def __enter__(self) -> Self:
        self._connect()
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy(linger=0)

    @property
    def message_s(self) -> float:
        """How much data a message holds."""
        return self._decoder.message_s

    @property
    def has_queued(self) -> bool:
        return bool(self._socket.poll(0))

    def receive(self) -> list[Rows]:
        """The rows of the next few messages; none if none come within a moment.

        Short messages are first left to queue, since waking for one costs ten times its decoding.
        """
        decoder = self._decoder
        gather_s = min(decoder.may_wait_s, decoder.message_s * BATCH_BYTES / max(1, decoder.message_bytes))
        if self._drained and self._pace.is_live and gather_s > decoder.message_s:
            time.sleep(gather_s)
        blocks: list[Rows] = []
        self._drained, size = False, 0
        for taken in range(BATCH_MESSAGES):
            try:
                message = self._socket.recv(zmq.NOBLOCK if taken else 0, copy=False)
            except zmq.Again:
                self._drained = True
                return blocks if taken else self._idle()
            blocks += self._decode(message)
            if (size := size + len(message)) >= BATCH_BYTES:
                break
        return blocks

    def _idle(self) -> list[Rows]:
        self._pace = _Pace()
        if (self._link_events.poll(0) or time.monotonic() > self._renew_at) and not self.has_queued:
            self._renew()
        return self._decoder.idle()

    def _decode(self, message: zmq.Frame) -> list[Rows]:
        if not message.more:
            self._queue.count()
        try:
            if len(message) > MAX_MESSAGE_BYTES:
                raise RejectedError("oversized", f"{len(message)} bytes; the limit is {MAX_MESSAGE_BYTES}")
            rows = self._decoder.decode(message.buffer)
        except RejectedError as error:
            self._reject(error)
            return []
        message_s = self._decoder.message_s
        now = time.monotonic()
        self._renew_at = now + RENEW_S + 2 * message_s
        self._pace.count(message_s, now)
        self._queue.fit(message_s, self._decoder.message_bytes)
        return rows

    def _reject(self, error: RejectedError) -> None:
        self.rejected[error.reason] += 1
        self.last_rejection = str(error)
        self._complain(
            "message dropped", reason=error.reason, cause=str(error), count=self.rejected[error.reason]
        )
        now = time.monotonic()
        if error.reason == "no_header":
            self._renew_at = min(self._renew_at, now + HEADER_WAIT_S)
        if now > self._renew_at:
            self._renew()

    def _complain(self, event: str, **facts: object) -> None:
        topic, now = facts.get("reason"), time.monotonic()
        if now >= self._complain_at.get(topic, now):
            self._complain_at[topic] = now + COMPLAIN_EVERY_S
            log.warning(event, **facts)

    def _renew(self) -> None:
        if (
            self._link_events.poll(0)
            and recv_monitor_message(self._link_events)["event"] == zmq.EVENT_DISCONNECTED
        ):
            self.disconnects += 1
            self._complain("disconnected", endpoint=self._source.endpoint, count=self.disconnects)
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
        self._queue = _Queue(socket)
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
