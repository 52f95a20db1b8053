"""Sends streams with inexact timestamps over a real socket, and counts what the subscriber makes of them."""

import threading

import numpy as np
import pytest

from ingest.stream.asn import AsnDecoder
from ingest.stream.continuity import ContinuityCheck
from ingest.stream.subscriber import Subscriber
from simulator.publisher import Publisher
from slabwatch.site.config import Source
from tests.support.wire import ROW_NS, START_NS, data, header, noise

SAMPLES = noise(24_000)
FIRST_NS = START_NS + 987_654_321


def received(blocks, rows_per_message=20, **stamps):
    """Publish (first row, samples) blocks, and return the rows that arrive and their counts."""
    found, continuity = [], ContinuityCheck()
    options = {"channels": 4, "rate_hz": 2000, "spacing_m": 1, "rows_per_message": rows_per_message}
    with (
        Publisher(**options, **stamps) as publisher,
        Subscriber(Source(endpoint=publisher.endpoint)) as reader,
    ):
        dated = [(FIRST_NS + first * ROW_NS, samples) for first, samples in blocks]
        sender = threading.Thread(target=publisher.publish, args=(dated, None))
        sender.start()
        while sender.is_alive() or reader.has_queued or not found:
            found += reader.receive()
        found += reader.receive()
    for rows in found:
        continuity.missing_rows(rows)
    return found, continuity.counts


@pytest.mark.parametrize(
    ("stamps", "rows_per_message", "lost"),
    [
        ({"stamp_step_s": 0.001}, 5, 5),
        ({"stamp_step_s": 1}, 20, 800),
        ({"stamp_step_s": 1}, 100, 6000),
        ({"stamp_jitter_s": 0.001}, 20, 20),
        ({"stamp_jitter_s": 0.008}, 20, 20),
        ({"stamp_jitter_s": 0.008, "stamp_step_s": 0.001}, 20, 1000),
    ],
    ids=str,
)
def test_inexact_stamps_lose_no_row_and_a_real_gap_is_still_counted(stamps, rows_per_message, lost):
    blocks = (0, SAMPLES[:12_000]), (12_000 + lost, SAMPLES[12_000:])
    found, counts = received(blocks, rows_per_message, **stamps)
    np.testing.assert_array_equal(np.concatenate([rows.samples for rows in found]), SAMPLES)
    assert (counts.rows, counts.gaps, counts.lost_rows, counts.repeated_rows) == (24_000, 1, lost, 0)
    true_ns = FIRST_NS + (24_000 + lost - rows_per_message) * ROW_NS
    assert abs(found[-1].start_ns - true_ns) / 1e9 <= 0.02 + stamps.get("stamp_step_s", 0)


def decoded(*messages):
    """Decode (first row by the stamp, first row of SAMPLES) messages, and return the rows' counts."""
    decoder, continuity = AsnDecoder(None), ContinuityCheck()
    sent = [data(stamp, SAMPLES[first : first + 10]) for stamp, first in messages]
    for message in (header(), *sent, header(8)):
        for rows in decoder.decode(memoryview(message)):
            continuity.missing_rows(rows)
    counts = continuity.counts
    return counts.rows, counts.lost_rows, counts.repeated_rows, counts.restarts


def in_step(first, stop, late=0):
    return [(row + late, row) for row in range(first, stop, 10)]


@pytest.mark.parametrize("back", [3, 10, 25, 3000])
def test_rows_that_are_sent_again_are_dropped(back):
    rows, lost, repeated, _ = decoded(*in_step(0, 4000), *in_step(4000 - back, 8000 - back))
    assert (rows, lost, repeated) == (8000 - back, 0, back)


@pytest.mark.parametrize(("back", "restarts"), [(3, 0), (2000, 0), (50_000, 1)])
def test_new_rows_are_kept_when_the_clock_is_set_back(back, restarts):
    assert decoded(*in_step(0, 4000), *in_step(4000, 24_000, -back)) == (24_000, 0, 0, restarts)


def test_a_bridge_that_stalls_and_catches_up_loses_nothing():
    stalled = [(4400 + (row - 4000) // 10, row) for row in range(4000, 4440, 10)]
    assert decoded(*in_step(0, 4000), *stalled, *in_step(4440, 12_000)) == (12_000, 0, 0, 0)


def test_rows_whose_stamp_has_stuck_are_not_used_for_long():
    rows, _, repeated, restarts = decoded(*((0, row) for row in range(0, 24_000, 10)))
    assert rows < 4100 and rows + repeated == 24_000 and not restarts
