"""Receives the interrogator's messages on a ZeroMQ socket, and replaces the socket when it fails."""

import time
from collections import Counter
from typing import Self

import numpy as np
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
"""One call of `receive` waits at most this long for a message, so that its caller can stop promptly."""
BATCH_MESSAGES = 500
"""One call of `receive` returns at most this many messages, so that its caller is not held up."""
BATCH_BYTES = 16 << 20
"""One call of `receive` stops reading after this many bytes, which bounds the memory that it holds."""
MAX_LIVE_SPEED = 2.0
"""A stream that keeps arriving at over this many times real time is a recording being played fast."""
MAX_LIVE_LEAD_S = 1.0
"""A stream still counts as live if it gets up to this many seconds ahead of MAX_LIVE_SPEED, as in a burst
after a delay.
"""
NEVER_MS = 3_600_000
"""This reconnection interval (an hour) in effect turns libzmq's own reconnecting off."""
HEADER_WAIT_S = 1.0
"""If data comes with no header for this long, the socket is replaced so that a header is sent again."""
RENEW_S = 10.0
"""After this long with no valid message the socket is replaced, as it can stay silent after a network loss.
"""
QUEUE_S = 8.0
"""The socket queues about this many seconds of messages, so that a short stall loses no rows."""
QUEUE_BYTES = 512 << 20
"""The socket queues about this many bytes at most, however short a time they cover."""
MAX_QUEUE_MESSAGES = 100_000
"""The socket queues at most this many messages, which is also the limit until their size is known."""
WIRE_LIMIT_BYTES = 2 * MAX_MESSAGE_BYTES
"""libzmq drops the connection rather than allocate memory for a message longer than this."""
KEPT_HEAP_BYTES = 31 << 20
"""Just under the largest block by which glibc's allocator adjusts its thresholds."""
WARN_EVERY_S = 30.0
"""Each kind of warning is logged at most once in this many seconds, so that it cannot flood the log."""


def _keep_freed_memory() -> None:
    """Have the memory of old messages reused, which saves a quarter of the daemon's CPU time.

    Otherwise glibc hands that memory back after each batch, and every page of the next batch faults. Once a
    large block has been freed, glibc keeps up to twice its size (see M_MMAP_THRESHOLD in mallopt(3)).
    """
    np.empty(KEPT_HEAP_BYTES, np.uint8)


class _QueueLimit:
    """Adjusts a socket's queue limit (its high-water mark) to QUEUE_S and QUEUE_BYTES as messages vary.

    Inside libzmq, the queue's reader reports its progress to the writer only at each multiple of half the
    limit. A blocked writer would wait for ever if the queue emptied before the reader's next progress report
    was due. To keep the writer from blocking for ever, the limit is lowered only soon after a progress
    report, and raised only just before one.
    """

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket
        self._length = socket.rcvhwm = MAX_QUEUE_MESSAGES
        self._read = self._unreported = 0

    def count(self) -> None:
        self._read += 1
        self._unreported = self._unreported + 1 if self._read % (self._length // 2) else 0

    def fit(self, message_s: float, message_bytes: int) -> None:
        quarter = max(
            1, min(round(QUEUE_S / message_s), QUEUE_BYTES // message_bytes, MAX_QUEUE_MESSAGES) // 4
        )
        shorten = 8 * quarter <= self._length and self._unreported <= quarter
        lengthen = 2 * quarter >= self._length and (self._read + 1) % (2 * quarter) == 0
        if shorten or lengthen:
            self._length = self._socket.rcvhwm = 4 * quarter


class _PlaybackCheck:
    """Tells a live stream from a recording played fast, which would overflow a queue that is left unread."""

    def __init__(self) -> None:
        self._ahead_s, self._at = 2 * MAX_LIVE_LEAD_S, time.monotonic()

    def count(self, message_s: float, now: float) -> None:
        ahead_s = self._ahead_s + message_s - MAX_LIVE_SPEED * (now - self._at)
        self._ahead_s, self._at = min(max(ahead_s, 0), 2 * MAX_LIVE_LEAD_S), now

    @property
    def is_live(self) -> bool:
        return self._ahead_s < MAX_LIVE_LEAD_S


class Subscriber:
    """Receives a site's rows from its interrogator, and counts bad messages. Use a subscriber in a `with`
    block.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._decoder = AsnDecoder(source.spacing_m) if source.protocol == "asn" else RawDecoder(source)
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.linger = 0
        self._socket: zmq.Socket[bytes]
        self._link_events: zmq.Socket[bytes]
        self._queue_limit: _QueueLimit
        self._sockets = 0
        self._replace_at = 0.0
        self._drained = False
        self._playback = _PlaybackCheck()
        self._warn_again_at: dict[object, float] = {}
        self.rejected = Counter(dict.fromkeys(REJECTIONS, 0))
        self.last_rejection: str | None = None
        self.disconnects = 0

    def __enter__(self) -> Self:
        _keep_freed_memory()
        self._connect()
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy(linger=0)

    @property
    def message_s(self) -> float:
        """How many seconds of rows one message holds."""
        return self._decoder.message_s

    @property
    def has_queued(self) -> bool:
        """Whether rows have arrived that `receive` has not yet returned."""
        return self._decoder.holds_rows or bool(self._socket.poll(0))

    def receive(self) -> list[Rows]:
        """Return the rows of the next few messages, or none if no message comes within WAIT_MS.

        Short messages are first left to queue up, since waking up costs ten times as much as decoding one.
        """
        decoder = self._decoder
        gather_s = min(decoder.max_unread_s, decoder.message_s * BATCH_BYTES / max(1, decoder.message_bytes))
        if self._drained and self._playback.is_live and gather_s > decoder.message_s:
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
        self._playback = _PlaybackCheck()
        if (self._link_events.poll(0) or time.monotonic() > self._replace_at) and not self._socket.poll(0):
            self._replace_socket()
        return self._decoder.idle()

    def _decode(self, message: zmq.Frame) -> list[Rows]:
        if not message.more:
            self._queue_limit.count()
        try:
            if len(message) > MAX_MESSAGE_BYTES:
                raise RejectedError("oversized", f"{len(message)} bytes; the limit is {MAX_MESSAGE_BYTES}")
            rows = self._decoder.decode(message.buffer)
        except RejectedError as error:
            self._reject(error)
            return []
        message_s = self._decoder.message_s
        now = time.monotonic()
        self._replace_at = now + RENEW_S + 2 * message_s
        self._playback.count(message_s, now)
        self._queue_limit.fit(message_s, self._decoder.message_bytes)
        return rows

    def _reject(self, error: RejectedError) -> None:
        self.rejected[error.reason] += 1
        self.last_rejection = str(error)
        self._warn(
            "message dropped", reason=error.reason, cause=str(error), count=self.rejected[error.reason]
        )
        now = time.monotonic()
        if error.reason == "no_header":
            self._replace_at = min(self._replace_at, now + HEADER_WAIT_S)
        if now > self._replace_at:
            self._replace_socket()

    def _warn(self, event: str, **facts: object) -> None:
        topic, now = facts.get("reason"), time.monotonic()
        if now >= self._warn_again_at.get(topic, now):
            self._warn_again_at[topic] = now + WARN_EVERY_S
            log.warning(event, **facts)

    def _replace_socket(self) -> None:
        if (
            self._link_events.poll(0)
            and recv_monitor_message(self._link_events)["event"] == zmq.EVENT_DISCONNECTED
        ):
            self.disconnects += 1
            self._warn("disconnected", endpoint=self._source.endpoint, count=self.disconnects)
        self._socket.disable_monitor()
        self._link_events.close()
        self._socket.close()
        self._connect()

    def _connect(self) -> None:
        self._decoder.on_new_connection()
        socket = self._socket = self._context.socket(zmq.PULL if self._source.socket == "pull" else zmq.SUB)
        # Heartbeats stay off, because with a full queue they abort the process (libzmq bug 3937).
        socket.rcvtimeo, socket.maxmsgsize = WAIT_MS, WIRE_LIMIT_BYTES
        socket.ipv6 = "[" in self._source.endpoint
        self._queue_limit = _QueueLimit(socket)
        # If libzmq reconnected by itself, data in a new layout could be decoded with the old header.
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
        self._replace_at = time.monotonic() + RENEW_S
