"""Decodes ASN's OptoDAS protocol: a JSON header, then messages of a timestamp and a fixed number of rows."""

import re
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError
from pydantic.alias_generators import to_camel

from ingest.rows import MAX_FIBRE_M, MAX_MESSAGE_BYTES, Layout, RejectedError, Rows, gauge_length
from ingest.stream.row_clock import RowClock
from slabwatch.arrays import F64
from slabwatch.site.config import MAX_CHANNELS, MAX_RATE_HZ, Positive

MAX_HEADER_BYTES = 1 << 20
"""A header longer than this is refused without being parsed, so that it cannot hold up receiving."""
TIMESTAMP_BYTES = 8
"""Each data message begins with this many bytes, which give the Unix nanoseconds of its first row."""
LATEST_NS = 2**63
"""A timestamp must be below this many nanoseconds (the year 2262), to fit a signed 64-bit integer."""
TYPES = {"short": "<i2", "int": "<i4", "long": "<i8", "float": "<f4", "double": "<f8"}
"""The NumPy type for each `dataType` that a header can give."""
SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
METRES_PER_UNIT = {"m": 1.0, "km": 1e3, "cm": 1e-2, "mm": 1e-3}
OPENING_BRACE = re.compile(rb"\s*\{")
Index = Annotated[int, Field(ge=0, lt=2**31)]


class _Region(BaseModel, alias_generator=to_camel):
    """One region of interest: a run of the interrogator's channels, of which every `roi_dec`-th is sent."""

    roi_start: Index
    roi_end: Index
    roi_dec: Annotated[Index, Field(gt=0)] = 1

    @property
    def channels(self) -> range:
        return range(self.roi_start, self.roi_end + 1, self.roi_dec)


class _AsnHeader(BaseModel, alias_generator=to_camel):
    """The keys of an ASN header. Slabwatch uses only ratios of levels, so `data_scale` and `unit` matter only
    when they change.
    """

    n_channels: Annotated[int, Field(gt=0, le=MAX_CHANNELS)]
    n_packages_per_message: Annotated[int, Field(gt=0)]
    bytes_per_package: int
    data_type: Literal["short", "int", "long", "float", "double"]
    dt: Positive
    dt_unit: Literal["s", "ms", "us", "ns"] = "s"
    dx: Positive
    dx_unit: Literal["m", "km", "cm", "mm"] = "m"
    roi_table: list[_Region] = []
    data_scale: Any = None
    unit: Any = None
    gauge_length: Any = None
    simulated: bool = False


class AsnDecoder:
    """Turns ASN messages into rows, using the last valid header. `spacing_m` overrides the header's channel
    spacing.
    """

    max_unread_s = 0.5
    """Messages may be left in the socket's queue this long, so that several are read at one wake-up."""

    def __init__(self, spacing_m: float | None) -> None:
        self._spacing_m = spacing_m
        self._layout: Layout | None = None
        self._clock = RowClock(1.0)
        self._clock_layout: Layout | None = None
        self._refusal = ""
        self._dtype, self._shape = np.dtype(np.int16), (0, 0)
        self.message_bytes = 0
        self.message_s = 0.0

    def on_new_connection(self) -> None:
        """Forget the header, because the interrogator may have changed its layout while disconnected."""
        self._layout = None

    @property
    def holds_rows(self) -> bool:
        """Whether rows are being held back until their time is known."""
        return bool(self._clock.held)

    def idle(self) -> list[Rows]:
        """Return the rows that were held back, once it is clear that no message is coming to date them."""
        return self._clock.idle()

    def decode(self, message: memoryview) -> list[Rows]:
        """Return the rows whose time is now known, usually the message's own. A bad message raises
        RejectedError.
        """
        braced = len(message) <= MAX_HEADER_BYTES and _is_braced(message)
        if (
            self._layout is not None
            and len(message) == self.message_bytes
            and not (braced and _names_channels(message))
        ):
            start_ns = int.from_bytes(message[:TIMESTAMP_BYTES], "little")
            if start_ns >= LATEST_NS:
                raise RejectedError("malformed", "its timestamp is past the year 2262")
            samples = np.ndarray(self._shape, self._dtype, message, TIMESTAMP_BYTES)
            return self._clock.push(Rows(self._layout, start_ns, samples))
        if braced:
            try:
                layout = self._read_header(message)
            except RejectedError as error:
                self._refusal = str(error)
                raise
            return self._use(layout)
        if len(message) > MAX_HEADER_BYTES and OPENING_BRACE.match(message) and b"}" in bytes(message[-4:]):
            raise RejectedError("bad_header", f"{len(message)} bytes; the limit is {MAX_HEADER_BYTES}")
        if self._layout is None:
            refused = f"the header was refused: {self._refusal}"
            raise RejectedError("no_header", refused if self._refusal else "data came before any header")
        raise RejectedError("wrong_size", f"{len(message)} bytes, where the header says {self.message_bytes}")

    def _use(self, layout: Layout) -> list[Rows]:
        """Take a new header's layout into use, and return any rows of another layout that were held back."""
        released, self._refusal = [], ""
        if self._clock_layout is None or not self._clock_layout.matches(layout):
            released = self._clock.flush()
            self._clock, self._clock_layout = RowClock(layout.rate_hz), layout
        self._layout = self._clock_layout
        return released

    def _read_header(self, message: memoryview) -> Layout:
        try:
            header = _AsnHeader.model_validate_json(bytes(message))
        except ValidationError as error:
            fault = error.errors()[0]
            raise RejectedError("bad_header", f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
        dtype, rate_hz = np.dtype(TYPES[header.data_type]), 1 / header.dt / SECONDS_PER_UNIT[header.dt_unit]
        regions = header.roi_table or [
            _Region.model_validate({"roiStart": 0, "roiEnd": header.n_channels - 1})
        ]
        message_bytes = TIMESTAMP_BYTES + header.bytes_per_package * header.n_packages_per_message
        spacing_m = self._spacing_m or header.dx * METRES_PER_UNIT[header.dx_unit]
        for wrong, cause in (
            (
                header.bytes_per_package != header.n_channels * dtype.itemsize,
                "bytesPerPackage does not fit nChannels",
            ),
            (
                sum(len(region.channels) for region in regions) != header.n_channels,
                "roiTable does not fit nChannels",
            ),
            (message_bytes > MAX_MESSAGE_BYTES, f"messages would pass {MAX_MESSAGE_BYTES >> 20} MiB"),
            (not 1 <= rate_hz <= MAX_RATE_HZ, f"a rate of {rate_hz:g} Hz"),
            (not 1e-3 <= spacing_m <= 1e3, f"a spacing of {spacing_m:g} m"),
        ):
            if wrong:
                raise RejectedError("bad_header", cause)
        numbers = self._channel_numbers(regions)
        if numbers.max() * spacing_m > MAX_FIBRE_M:
            raise RejectedError("bad_header", f"roiTable reaches {numbers.max() * spacing_m:g} m")
        scale = f"{header.data_type} × {header.data_scale} {header.unit}"
        self._dtype, self._shape = dtype, (header.n_packages_per_message, header.n_channels)
        self.message_bytes = message_bytes
        self.message_s = header.n_packages_per_message / rate_hz
        return Layout(
            rate_hz, numbers * spacing_m, header.simulated, scale, gauge_length(header.gauge_length)
        )

    def _channel_numbers(self, regions: list[_Region]) -> F64:
        """Return each channel's distance along the fibre, in spacings of the first region.

        With several decimations, `dx` may be the spacing in any region or before decimation. It is trusted
        only if the first region is not decimated, since xdas's rule and the older one then agree.
        """
        numbers: F64 = np.concatenate([np.array(region.channels, np.float64) for region in regions])
        first, decimations = regions[0].roi_dec, sorted({region.roi_dec for region in regions})
        if len(decimations) == 1:
            return numbers // first
        if first > 1 and self._spacing_m is None:
            self._layout = None  # the rows that follow are not those of the last good header either
            raise RejectedError(
                "bad_header",
                f"the regions have roiDec {' and '.join(map(str, decimations))}, so dx is ambiguous; set"
                " source.spacing_m to the distance between neighbouring channels of the first region",
            )
        return numbers / first


def _is_braced(message: memoryview) -> bool:
    return bool(OPENING_BRACE.match(message)) and bytes(message).rstrip().endswith(b"}")


def _names_channels(message: memoryview) -> bool:
    """Tell a header from a data message of the same length that happens to begin and end with braces."""
    return b'"nChannels"' in bytes(message)
