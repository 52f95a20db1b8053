import time
from types import SimpleNamespace

import pytest

from ingest.stream import subscriber as module
from ingest.stream.subscriber import Subscriber
from slabwatch.site.config import Source
from tests.support.processes import free_endpoint, wait_for
from tests.support.wire import ROW_NS, START_NS, Interrogator, data, header, noise


@pytest.fixture
def endpoint():
    return free_endpoint()


@pytest.fixture
def subscriber(endpoint):
    with Subscriber(Source(endpoint=endpoint)) as subscriber:
        yield subscriber


def wait_for_subscription(subscriber, interrogator):
    """Receive until the subscriber has subscribed anew, and return the rows that came meanwhile."""
    blocks = []
    wait_for(lambda: blocks.extend(subscriber.receive()) or interrogator.subscribed(), 8)
    return blocks


def take(subscriber, count):
    blocks, deadline = [], time.monotonic() + 5
    while len(blocks) < count and time.monotonic() < deadline:
        blocks += subscriber.receive()
    return [rows.samples.shape for rows in blocks]


def test_a_publisher_that_starts_late_is_found(endpoint, subscriber):
    assert [subscriber.receive() for _ in range(3)] == [[], [], []]
    with Interrogator(endpoint, header()) as interrogator:
        wait_for_subscription(subscriber, interrogator)
        interrogator.send(data(0, noise()))
        assert take(subscriber, 1) == [(10, 4)]
    assert subscriber.disconnects == 0


def test_after_a_restart_data_of_the_same_length_is_not_read_with_the_old_header(endpoint, subscriber):
    with Interrogator(endpoint, header()) as interrogator:
        wait_for_subscription(subscriber, interrogator)
        interrogator.send(data(0, noise()))
        assert take(subscriber, 1) == [(10, 4)]
    with Interrogator(endpoint) as interrogator:
        wait_for_subscription(subscriber, interrogator)
        interrogator.send(data(10, noise(5, 8)), header(8, 5), data(15, noise(5, 8)))
        assert take(subscriber, 1) == [(5, 8)]
    assert (subscriber.rejected["no_header"], subscriber.disconnects) == (1, 1)


def test_data_with_no_header_causes_a_new_subscription(endpoint, subscriber):
    with Interrogator(endpoint) as interrogator:
        wait_for_subscription(subscriber, interrogator)
        interrogator.send(data(0, noise()))
        assert wait_for_subscription(subscriber, interrogator) == []


def test_a_silent_socket_is_replaced(endpoint, monkeypatch):
    monkeypatch.setattr(module, "RENEW_S", 0.3)
    with (
        Interrogator(endpoint, header()) as interrogator,
        Subscriber(Source(endpoint=endpoint)) as subscriber,
    ):
        wait_for_subscription(subscriber, interrogator)
        wait_for_subscription(subscriber, interrogator)
        interrogator.send(data(0, noise()))
        assert take(subscriber, 1) == [(10, 4)]


@pytest.mark.parametrize("sizes", [(1, 1000), (1000, 1), (1000, 100), (4000, 50, 1000, 200, 4000, 1)])
def test_the_queue_never_stalls_as_the_messages_change_size(endpoint, subscriber, sizes):
    with Interrogator(endpoint) as interrogator:
        wait_for_subscription(subscriber, interrogator)
        for rows in sizes:
            interrogator.send(header(rows=rows), *[data(0, noise(rows))] * 333)
            time.sleep(0.05)
            assert take(subscriber, 333) == [(rows, 4)] * 333


def test_the_queue_never_stalls_after_a_run_of_garbage(endpoint, subscriber):
    with Interrogator(endpoint) as interrogator:
        wait_for_subscription(subscriber, interrogator)
        interrogator.send(*[b"{}"] * 50, header(rows=1000))
        wait_for(lambda: subscriber.receive() or subscriber.message_s)
        time.sleep(0.05)
        interrogator.send(data(0, noise(1000)))
        assert take(subscriber, 1) == [(1000, 4)]


def test_short_messages_are_taken_several_at_a_time_and_in_order(endpoint, subscriber):
    with Interrogator(endpoint, header(rows=1)) as interrogator:
        wait_for_subscription(subscriber, interrogator)
        wait_for(lambda: subscriber.receive() or subscriber.message_s)
        interrogator.send(*(data(row, noise(1)) for row in range(1000)))
        batches = []
        wait_for(lambda: batches.append(subscriber.receive()) or sum(map(len, batches)) == 1000)
    assert [rows.start_ns for batch in batches for rows in batch] == [
        START_NS + row * ROW_NS for row in range(1000)
    ]
    assert len(batches) < 100


@pytest.mark.parametrize(("pace", "left_to_queue"), [(1, True), (50, False)])
def test_only_a_live_stream_is_left_to_queue(endpoint, subscriber, monkeypatch, pace, left_to_queue):
    sleeps, clock = [], SimpleNamespace(now=time.monotonic())
    with Interrogator(endpoint, header()) as interrogator:
        wait_for_subscription(subscriber, interrogator)
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleeps.append))
        for message in range(400):
            clock.now += 10 * ROW_NS / 1e9 / pace
            interrogator.send(data(10 * message, noise()))
            assert take(subscriber, 1) == [(10, 4)]
    assert bool(sleeps) == left_to_queue


def test_a_message_too_long_to_take_in_costs_only_the_connection(endpoint, monkeypatch):
    monkeypatch.setattr(module, "WIRE_LIMIT_BYTES", 10_000)
    with (
        Interrogator(endpoint, header()) as interrogator,
        Subscriber(Source(endpoint=endpoint)) as subscriber,
    ):
        wait_for_subscription(subscriber, interrogator)
        interrogator.send(bytes(10_001))
        wait_for_subscription(subscriber, interrogator)
        interrogator.send(data(0, noise()))
        assert take(subscriber, 1) == [(10, 4)]
    assert subscriber.disconnects == 1
