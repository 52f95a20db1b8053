"""Reads and writes times for users. Within the code, a time is Unix seconds on the data's clock.

People type and read times in the site's zone, `Site.timezone`. JSON and events are in UTC, by `rfc3339`.
"""

import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from math import inf, isnan
from zoneinfo import ZoneInfo

from slabwatch.errors import SlabwatchError

DAY_S = 86_400
LATEST_S = 8.52e9
"""The largest time that is accepted, in seconds before or after 1970: about 270 years."""
TIME_OF_DAY = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
"""The pattern of a typed time on the 24-hour clock, from 0:00 to 24:00. Its groups are hour and minute."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH, _MILLISECOND = EPOCH.replace(tzinfo=None), timedelta(milliseconds=1)


def parse_zone(name: object) -> tzinfo:
    """Read a time zone: an IANA name such as Asia/Shanghai, or a fixed offset such as +08:00 or UTC+8."""
    text = str(name).strip()
    if text.upper() == "UTC":
        return UTC
    try:
        if fixed := re.fullmatch(r"(?:UTC|GMT)?([-+])(\d\d?)(?::?([0-5]\d))?", text, re.IGNORECASE):
            return timezone(int(f"{fixed[1]}1") * timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0)))
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{text[:40]!r} is not a time zone; write a name such as Asia/Shanghai") from None


def rfc3339(unix_s: float) -> str:
    """Write a time in UTC to the millisecond, as in 2027-03-01T22:30:00.000Z."""
    return (_NAIVE_EPOCH + _MILLISECOND * round(unix_s * 1000)).isoformat("T", "milliseconds") + "Z"


def local(unix_s: float, zone: tzinfo) -> datetime:
    """Return what the clocks of a zone show at a time, to the millisecond."""
    return (EPOCH + _MILLISECOND * round(unix_s * 1000)).astimezone(zone)


def to_the_day(unix_s: float, zone: tzinfo) -> str:
    """Write the local date of a time, as in 2027-03-01."""
    return local(unix_s, zone).date().isoformat()


def to_the_minute(unix_s: float, zone: tzinfo) -> str:
    """Write a local time without its zone, as in 2027-03-01 22:30, for a column headed by the zone."""
    return local(unix_s, zone).isoformat(" ")[:16]


def to_the_second(unix_s: float, zone: tzinfo) -> str:
    """Write a local time without its zone, as in 2027-03-01 22:30:15."""
    return local(unix_s, zone).isoformat(" ")[:19]


def offset_name(unix_s: float, zone: tzinfo) -> str:
    """Name a zone by its offset at a time, as in UTC+08:00. A name such as CST has several meanings."""
    return str(timezone(local(unix_s, zone).utcoffset() or timedelta()))


def with_zone(unix_s: float, zone: tzinfo) -> str:
    """Write a local time with its zone, as in 2027-03-01 22:30 UTC+08:00. `parse_time` reads this form."""
    return f"{to_the_minute(unix_s, zone)} {offset_name(unix_s, zone)}"


def midnight(day: date, zone: tzinfo) -> float:
    """Return the time at which a local day begins."""
    return datetime.combine(day, time(), zone).timestamp()


def day_around(unix_s: float, zone: tzinfo) -> tuple[float, float]:
    """Return the start and end of the local day that holds a time, which need not be 24 hours apart."""
    day = local(unix_s, zone).date()
    return midnight(day, zone), midnight(day + timedelta(1), zone)


def midnights(first: date, last: date, zone: tzinfo) -> list[float]:
    """Return the start of each local day from `first` to `last`, followed by the end of the last."""
    return [midnight(first + timedelta(days), zone) for days in range((last - first).days + 2)]


def age(seconds: float) -> str:
    """Write how long ago something happened, as in "5 min ago"."""
    if seconds < -60:
        return "ahead of this computer's clock"
    unit, unit_s = next((u for u in (("days", DAY_S), ("h", 3600)) if seconds >= 2 * u[1]), ("min", 60))
    return f"{max(seconds, 0) / unit_s:,.0f} {unit} ago"


def is_bare_date(text: str) -> bool:
    """Whether typed text is a date with no time of day."""
    return bool(re.fullmatch(r"\d{4}-?\d\d-?\d\d", _as_iso(text)))


def parse_time(text: str, zone: tzinfo = UTC) -> float:
    """Read Unix seconds, or an ISO 8601 date or time, which is in `zone` unless it names its own.

    A local time that a change of the clocks skips or repeats is refused.
    """
    if not is_bare_date(text) and re.fullmatch(r"\d{1,10}(\.\d*)?", text) and float(text) < LATEST_S:
        return float(text)
    try:
        moment = datetime.fromisoformat(_as_iso(text))
    except ValueError:
        raise SlabwatchError(f"{text[:40]!r} is not a time; write 2027-03-01 or 2027-03-01T22:30") from None
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    unix_s, later_s = moment.timestamp(), moment.replace(fold=1).timestamp()
    if abs(unix_s) > LATEST_S:
        first, last = (rfc3339(end_s)[:10] for end_s in (-LATEST_S, LATEST_S))
        raise SlabwatchError(f"{text[:40]!r} is too far off; write a time between {first} and {last}")
    if unix_s != later_s and not is_bare_date(text):
        cause = "occurs twice" if unix_s < later_s else "does not exist"
        choices = " or ".join(repr(with_zone(each, zone)) for each in sorted((unix_s, later_s)))
        raise SlabwatchError(f"{text[:40]!r} {cause} in {zone}, because the clocks change; write {choices}")
    return unix_s


def parse_end(text: str, zone: tzinfo) -> float:
    """Read the end of a period. A date without a time means the end of that local day."""
    unix_s = parse_time(text, zone)
    return day_around(unix_s, zone)[1] if is_bare_date(text) else unix_s


def parse_span(since: str | None, until: str | None, zone: tzinfo) -> tuple[float, float]:
    """Read `--since` and `--until` as Unix seconds.

    An option that is not given leaves that end of the period infinite.
    """
    first, last = parse_time(since, zone) if since else -inf, parse_end(until, zone) if until else inf
    if first >= last:
        raise SlabwatchError(f"--until {with_zone(last, zone)} is not after --since {with_zone(first, zone)}")
    return first, last


def _as_iso(text: str) -> str:
    """Rewrite the usual ways of typing a time, such as 2027/3/1 8:30 UTC+08:00, as ISO 8601."""
    text = unicodedata.normalize("NFKC", text[:100]).strip().upper()
    text = re.sub(
        r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", lambda day: "{}-{:0>2}-{:0>2}".format(*day.groups()), text
    )
    text = re.sub(r"[ T](?=\d:)", " 0", text)
    return re.sub(r" ?UTC(?=[-+])| (?=[-+Z])", "", re.sub(r" ?UTC$", "Z", text))


def seconds_since(earlier: float, time: float) -> float:
    """Return the seconds from `earlier` to `time`, or 0 if `earlier` is NaN because there has been none."""
    return 0.0 if isnan(earlier) else float(time - earlier)
