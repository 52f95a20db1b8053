import json
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq

from simulator.publisher import Publisher, SentCounts
from slabwatch.errors import SlabwatchError

START_NS = 1_800_000_000 * 10**9
LAYOUT = {"channels": 8, "rate_hz": 1000, "spacing_m": 2.5}
ROWS = np.arange(8 * 200, dtype=np.int16).reshape(200, 8)


@pytest.fixture
def connect():
    context, sockets = zmq.Context(), []

    def connect(endpoint, kind=zmq.SUB):
        socket = context.socket(kind)
        sockets.append(socket)
        socket.rcvtimeo, socket.rcvhwm = 5000, 2
        if kind == zmq.SUB:
            socket.subscribe(b"")
        socket.connect(endpoint)
        return socket

    yield connect
    context.destroy(linger=0)


def blocks(*spans):
    return [(START_NS + first * 10**6, ROWS[first:end]) for first, end in spans]


def test_asn_sends_a_header_then_whole_stamped_messages_that_never_span_a_gap(connect):
    with Publisher(**LAYOUT, rows_per_message=10) as publisher:
        socket = connect(publisher.endpoint)
        sent = publisher.publish(blocks((0, 7), (7, 34), (100, 120)), pace=None)
    header = json.loads(socket.recv())
    assert header.items() >= {"nChannels": 8, "dataType": "short", "dx": 2.5, "simulated": True}.items()
    for first in (0, 10, 20, 100, 110):
        message = socket.recv()
        assert len(message) == 8 + header["bytesPerPackage"] * header["nPackagesPerMessage"]
        assert message == struct.pack("<Q", START_NS + first * 10**6) + ROWS[first : first + 10].tobytes()
    assert sent == SentCounts(messages=5, rows=50, leftover_rows=4)


@pytest.mark.parametrize("push", [False, True])
def test_raw_sends_every_row_with_no_header(connect, push):
    with Publisher(**LAYOUT, protocol="raw", push=push, rows_per_message=30) as publisher:
        socket = connect(publisher.endpoint, zmq.PULL if push else zmq.SUB)
        sent = publisher.publish(blocks((0, 45), (45, 200)), pace=None)
    assert b"".join(socket.recv() for _ in range(sent.messages)) == ROWS.tobytes()


def test_pace_is_a_multiple_of_real_time(connect):
    with Publisher(**LAYOUT) as publisher:
        connect(publisher.endpoint)
        began = time.monotonic()
        publisher.publish(blocks((0, 200)), pace=0.5)
        assert time.monotonic() - began >= 0.4


def flood(timeout_s):
    """Return a publisher, and a function that sends far more rows than its queues hold."""
    publisher = Publisher(
        channels=50_000, rate_hz=5, spacing_m=1, protocol="raw", rows_per_message=1, timeout_s=timeout_s
    )

    def send():
        with publisher:
            return publisher.publish([(START_NS, np.ones((400, 50_000), np.int16))], pace=None)

    return publisher, send


def test_a_slow_subscriber_loses_nothing(connect):
    publisher, send = flood(timeout_s=10)
    socket = connect(publisher.endpoint)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        time.sleep(0.3)
        assert not sending.done()
        assert sum(len(socket.recv()) for _ in range(400)) == 2 * 50_000 * sending.result().rows


def test_a_stuck_subscriber_is_an_error(connect):
    publisher, send = flood(timeout_s=0.4)
    connect(publisher.endpoint)
    with pytest.raises(SlabwatchError, match="unread"):
        send()


def test_the_wait_for_a_subscriber_is_bounded():
    with (
        pytest.raises(SlabwatchError, match="nothing subscribed"),
        Publisher(**LAYOUT, timeout_s=0.05) as publisher,
    ):
        publisher.publish(blocks((0, 100)))


def test_a_taken_endpoint_and_a_type_that_asn_lacks_are_refused():
    with Publisher(**LAYOUT) as first, pytest.raises(SlabwatchError, match="cannot publish"):
        Publisher(first.endpoint, **LAYOUT)
    with pytest.raises(SlabwatchError, match="use raw"):
        Publisher(**LAYOUT, dtype="uint16")
