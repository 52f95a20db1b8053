"""Reads columns of dates as Unix seconds, and refuses any that could mean two days."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from slabwatch.tables.reader import Table, fold

YEARS = range(1950, 2200)
"""The years that a date may have. A value outside this range of years is taken not to be a date."""

_NO_DATE = re.compile(
    r"|na|nan|nat|null|none|no|无|無|否|(?:still)?open|pending|ongoing|outstanding|inprogress|monitoring|tb[acd]"
    r"|(?:not|awaiting|tobe|un(?=repaired|fixed|closed|resolved)|[尚暂暫还還]?未|待)\D*|(?:处理|處理|整治|维修|維修|观察|觀察)中"
)
"""The folded texts that mean "no date" or "not yet"."""
SAMPLED_CELLS = 200
"""Whether a column holds dates is judged from this many of its different cells."""
Dates = list[float | None]
"""One column of dates as Unix seconds, with None where a row has no date."""

_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)
_CLOCK = re.compile(
    r"(.+?)[t ,]+(\d\d?):(\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(?:(?:utc|gmt)?([-+][\d:]+)|(z|utc|gmt))?"
)
_WITHIN_TEXT = re.compile(
    r"(?<!\d)(?:19|20)\d{6}(?=(?:\d{4}|\d{6})?(?!\d))"
    r"|(?<!\d)(?:\d{4}[-/._年]\d\d?[-/._月]\d\d?|\d\d?[-/._ ](?:\d\d?|[a-z]{3,9})[-/._ ]\d{4})(?!\d)"
    r"|[a-z]{3,9} \d\d?,? +\d{4}(?!\d)",
    re.IGNORECASE,
)
_LIKE_A_DATE = re.compile(r"^(?:\d{4}|\d\d?)([-/])\d\d?\1\d\d?\b|^\d\d?\.\d\d\.\d\d$|^(?:\d+年)?\d\d?月\d")
_BARE_NUMBER = re.compile(r"(?!(?:19|20)\d{6}$)\d+(?:\.\d*)?")
_DAY_FIRST, _MONTH_FIRST = "%d %m %Y", "%m %d %Y"
_FORMS = ("%Y %m %d", _DAY_FIRST, _MONTH_FIRST, "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d")


def read_dates(table: Table, names: Sequence[str], zone: tzinfo) -> list[Dates]:
    """Read each named column as Unix seconds, with None for an empty cell. Times are in `zone` unless they
    name their own.

    One date that can only be read one way, such as 25/03/2026, decides between day first and month first for
    all the columns.
    """
    columns = [table.cells(name).tolist() for name in names]
    interpretations = {cell: _interpretations(cell, zone) for cell in set().union(*columns)}
    orders = {form for forms in interpretations.values() if len(forms) == 1 for form in forms}
    orders &= {_DAY_FIRST, _MONTH_FIRST}

    def seconds(name: str, index: int, cell: str) -> float | None:
        if _NO_DATE.fullmatch(fold(cell)) and not cell.startswith(("#", "?")):
            return None
        forms = interpretations[cell]
        if not forms:
            raise table.error(index, f"{name} {cell[:40]!r} is not a date; write it as 2026-03-25")
        times = set(forms.values())
        if len(times) > 1:
            times = {forms[order] for order in orders}
        if len(times) != 1:
            raise table.error(index, f"{name} {cell!r} may be day or month first; write it as 2026-03-25")
        return times.pop()

    read: dict[str, float | None] = {}
    for name, column in zip(names, columns, strict=True):
        for index, cell in enumerate(column):
            if cell not in read:
                read[cell] = seconds(name, index, cell)
    return [[read[cell] for cell in column] for column in columns]


def first_date(cells: list[str], expected: bool) -> int | None:
    """Return the index of a column's first date, or None if it is not a column of dates.

    If its heading makes dates `expected`, one date is enough. Otherwise half of the cells that have a digit
    must be dates, and a bare number does not count, since it could be anything.
    """
    sample = [cell for cell in dict.fromkeys(cells) if re.search(r"\d", cell)][:SAMPLED_CELLS]
    dates = [
        cell
        for cell in sample
        if _LIKE_A_DATE.search(cell[:100])
        or ((expected or not _BARE_NUMBER.fullmatch(cell)) and _interpretations(cell))
    ]
    return cells.index(dates[0]) if dates and (expected or 2 * len(dates) >= len(sample)) else None


def dates_in(text: str, zone: tzinfo = UTC) -> set[float]:
    """Return the days that the first date in a title or file name could mean, in Unix seconds.

    No day is returned if the text has no date, and two days are returned if the day and month could be
    exchanged.
    """
    for written in _WITHIN_TEXT.findall(unicodedata.normalize("NFKC", text[:1000])):
        if days := set(_interpretations(written.replace("_", "-"), zone).values()):
            return days
    return set()


def _interpretations(cell: str, zone: tzinfo = UTC) -> dict[str, float]:
    """Return the Unix time that a cell means under each date format that fits it."""
    text = unicodedata.normalize("NFKC", cell[:60]).lower()
    if re.fullmatch(r"[2-7]\d{4}(\.\d+)?", text):
        return {
            "spreadsheet day": (_SPREADSHEET_DAY_ZERO + timedelta(float(text)))
            .replace(tzinfo=zone)
            .timestamp()
        }
    if re.fullmatch(r"1\d{9}(\.\d+)?", text):
        return {"unix": float(text)}
    moments, clock = {}, "00:00"
    if timed := _CLOCK.fullmatch(text):
        text, hour, rest, half, offset, in_utc = timed.groups("")
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
        clock = f"{hours:02d}:{rest}{'Z' if in_utc else offset}"
    words = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    day = " ".join(word if word.isdigit() else word[:3] for word in words)
    with suppress(ValueError):
        moments["iso"] = datetime.fromisoformat(f"{text}T{clock}")
    for form in () if moments else _FORMS:
        if form != _MONTH_FIRST or "." not in text:  # nobody writes the month first with dots
            with suppress(ValueError):
                name = "dotted" if "." in text else form
                moments[name] = datetime.fromisoformat(f"{datetime.strptime(day, form):%Y-%m-%d}T{clock}")
    return {
        form: moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        for form, moment in moments.items()
        if moment.year in YEARS
    }
