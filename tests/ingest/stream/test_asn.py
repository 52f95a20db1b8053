from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest.rows import RejectedError
from ingest.stream.asn import AsnDecoder
from tests.support.wire import START_NS, data, header, noise


def decode(*messages, spacing_m=None):
    decoder = AsnDecoder(spacing_m)
    return [rows for message in messages for rows in decoder.decode(memoryview(message))]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("short", "<i2"), ("int", "<i4"), ("long", "<i8"), ("float", "<f4"), ("double", "<f8")],
)
def test_each_type_is_read_as_sent(name, dtype):
    samples = noise(dtype=dtype)
    (rows,) = decode(header(dataType=name, item_bytes=samples.itemsize), data(0, samples))
    np.testing.assert_array_equal(rows.samples, samples)
    assert (rows.start_ns, rows.layout.rate_hz) == (START_NS, 2000)


@pytest.mark.parametrize(
    "message",
    [
        header(indent=4),
        b"\r\n" + b" " * 20 + header(indent="\t") + b"\n" * 12,
        header(version=2, gaugeLength=8.1, sensitivities=[{"factor": 9e6}], dataScale=1e-9, unit="rad/m/s"),
        header(dt=0.5, dtUnit="ms"),
        header(dt=500, dtUnit="us"),
        header(dt=500_000, dtUnit="ns"),
    ],
)
def test_headers_are_read_however_they_are_spelled(message):
    (rows,) = decode(message, data(0, noise()))
    assert rows.layout.rate_hz == pytest.approx(2000)
    assert rows.layout.fibre_m.tolist() == [0, 2, 4, 6]


def test_regions_follow_each_other_and_dx_is_after_decimation():
    table = [{"roiStart": 100, "roiEnd": 111, "roiDec": 4}, {"roiStart": 400, "roiEnd": 404, "roiDec": 4}]
    messages = header(5, roiTable=table), data(0, noise(channels=5))
    assert decode(*messages)[0].layout.fibre_m.tolist() == [50, 52, 54, 200, 202]
    assert decode(*messages, spacing_m=8)[0].layout.fibre_m.tolist() == [200, 208, 216, 800, 808]


def test_a_changed_header_applies_from_the_next_message():
    first, second = decode(header(), data(0, noise()), header(8, 5), data(10, noise(5, 8)))
    assert (first.samples.shape, second.samples.shape) == ((10, 4), (5, 8))


@pytest.mark.parametrize(
    ("keys", "dtype", "carries_on"),
    [
        ({"measurementStartTime": 5}, "<i2", True),
        ({"dataScale": 1e-3}, "<i2", False),
        ({"gaugeLength": 8.2}, "<i2", False),
        ({"dataType": "float", "item_bytes": 4}, "<f4", False),
    ],
)
def test_levels_are_not_compared_across_a_change_of_scale(keys, dtype, carries_on):
    first, second = decode(header(), data(0, noise()), header(**keys), data(10, noise(dtype=dtype)))
    assert first.layout.matches(second.layout) == carries_on


def test_a_header_as_long_as_the_data_is_a_header_and_data_in_braces_is_data():
    braced = b"{" + data(0, noise(100))[1:-1] + b"}"
    first, second = decode(header(rows=100), braced, header(rows=100, dx=5).ljust(len(braced)), braced)
    assert (first.layout.fibre_m[1], second.layout.fibre_m[1]) == (2, 5)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"", "wrong_size"),
        (data(0, noise())[:-1], "wrong_size"),
        (data(0, noise(11)), "wrong_size"),
        (header()[:-1], "wrong_size"),
        (b"\xff" * 88, "malformed"),
        (b"{}", "bad_header"),
        (b"{\xff}", "bad_header"),
        (header(dt=0), "bad_header"),
        (header(dt=1e-320), "bad_header"),
        (header(dx=float("nan")), "bad_header"),
        (header(dataType="complex"), "bad_header"),
        (header(item_bytes=3), "bad_header"),
        (header(10**9), "bad_header"),
        (header(rows=10**9), "bad_header"),
        (header(roiTable=[{"roiStart": 0, "roiEnd": 2**31 - 1, "roiDec": 1}]), "bad_header"),
        (header(roiTable=[{"roiStart": 0, "roiEnd": 3, "roiDec": 0}]), "bad_header"),
        (header(roiTable=[{"roiStart": 2**30, "roiEnd": 2**30 + 3, "roiDec": 1}]), "bad_header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_rejected_and_the_next_is_read(message, reason):
    decoder = AsnDecoder(None)
    decoder.decode(memoryview(header()))
    with pytest.raises(RejectedError) as caught:
        decoder.decode(memoryview(message))
    assert caught.value.reason == reason
    assert len(decoder.decode(memoryview(data(0, noise())))) == 1


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(at=st.integers(0, len(header())), junk=st.binary(max_size=3) | st.from_regex(rb"\A[-0-9e.]{1,4}\Z"))
def test_a_damaged_header_never_gives_rows_that_contradict_it(at, junk):
    with suppress(RejectedError):
        for rows in decode(header()[:at] + junk + header()[at + 1 :], data(0, noise())):
            assert rows.samples.shape == (10, rows.layout.channels)
            assert np.isfinite([rows.layout.rate_hz, *rows.layout.fibre_m]).all()


def two_regions(first_dec, second_dec):
    table = [
        {"roiStart": 100, "roiEnd": 100 + first_dec, "roiDec": first_dec},
        {"roiStart": 200, "roiEnd": 200 + second_dec, "roiDec": second_dec},
    ]
    return header(roiTable=table), data(0, noise())


def test_regions_of_different_decimation_keep_their_absolute_places():
    assert decode(*two_regions(1, 5))[0].layout.fibre_m.tolist() == [200, 202, 400, 410]
    assert decode(*two_regions(5, 1), spacing_m=10)[0].layout.fibre_m.tolist() == [200, 210, 400, 402]


def test_an_ambiguous_spacing_is_refused_with_the_setting_that_settles_it():
    decoder = AsnDecoder(None)
    decoder.decode(memoryview(header()))
    for message in two_regions(5, 1):
        with pytest.raises(RejectedError, match=r"roiDec 1 and 5.*source\.spacing_m"):
            decoder.decode(memoryview(message))


def test_the_headers_gauge_length_comes_with_the_rows():
    (rows,) = decode(header(gaugeLength=10.2095), data(0, noise()))
    assert rows.layout.gauge_m == 10.21
