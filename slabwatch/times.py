"""Reads and writes times for users. Within the code, a time is Unix seconds on the data's clock."""

import re
from datetime import UTC, datetime, timedelta
from math import inf

from slabwatch.errors import SlabwatchError

DAY_S = 86_400
LATEST_S = 8.52e9
"""The largest time that is accepted, in seconds before or after 1970: about 270 years."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH, _MILLISECOND = EPOCH.replace(tzinfo=None), timedelta(milliseconds=1)


def rfc3339(unix_s: float) -> str:
    """Write a time in UTC to the millisecond, as in 2027-03-01T22:30:00.000Z."""
    return (_NAIVE_EPOCH + _MILLISECOND * round(unix_s * 1000)).isoformat("T", "milliseconds") + "Z"


def to_the_minute(unix_s: float) -> str:
    """Write a time in UTC to the minute, as in 2027-03-01 22:30."""
    return rfc3339(unix_s)[:16].replace("T", " ")


def age(seconds: float) -> str:
    """Write how long ago something happened, as in "5 min ago"."""
    if seconds < -60:
        return "ahead of this computer's clock"
    unit, unit_s = next((u for u in (("days", DAY_S), ("h", 3600)) if seconds >= 2 * u[1]), ("min", 60))
    return f"{max(seconds, 0) / unit_s:,.0f} {unit} ago"


def parse_time(text: str) -> float:
    """Read Unix seconds, or an ISO 8601 date or time, which is in UTC unless it names a zone."""
    # Eight digits are a date, as in 20270301.
    if re.fullmatch(r"(?!\d{8}$)\d{1,10}(\.\d*)?", text) and float(text) < LATEST_S:
        return float(text)
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise SlabwatchError(f"{text[:40]!r} is not a time; write 2027-03-01 or 2027-03-01T22:30Z") from None
    unix_s = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if abs(unix_s) > LATEST_S:
        first, last = (rfc3339(end_s)[:10] for end_s in (-LATEST_S, LATEST_S))
        raise SlabwatchError(f"{text[:40]!r} is too far off; write a time between {first} and {last}")
    return unix_s


def parse_end(text: str) -> float:
    """Read the end of a period. A date without a time means the end of that day."""
    return parse_time(text) + (DAY_S if re.fullmatch(r"\d{4}-?\d\d-?\d\d", text.strip()) else 0)


def parse_span(since: str | None, until: str | None) -> tuple[float, float]:
    """Read `--since` and `--until` as Unix seconds.

    An option that is not given leaves that end of the period infinite.
    """
    first, last = parse_time(since) if since else -inf, parse_end(until) if until else inf
    if first >= last:
        raise SlabwatchError(f"--until {rfc3339(last)} is not after --since {rfc3339(first)}")
    return first, last
