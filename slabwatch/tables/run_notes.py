"""Reads what a geometry car notes beside its levels: the line and track, its speed, and the switches."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError
from slabwatch.site.tracks import SAME_TRACK, fold_track
from slabwatch.tables.bulk import TEXT
from slabwatch.tables.distances import read_measurements
from slabwatch.tables.reader import Table, fold

UNITS_KMH = {"": 1.0, "kmh": 1.0, "kph": 1.0, "公里小时": 1.0, "公里小時": 1.0, "mph": 1.609, "ms": 3.6}
"""The number of km/h in each unit that the speed's heading may give, in the form that `fold` gives."""
SIDES = tuple(words[0] for words in SAME_TRACK)
"""The names of a line's two tracks, `up` and `down`, to which their other spellings are reduced."""

_SPEED = re.compile(f"(?:(?:car|vehicle|检测|檢測)?(?:speed|速度)|velocity|车速|車速)({'|'.join(UNITS_KMH)})")
_FEATURE = re.compile(
    "(?:feature|event|mark|marker|asset)s?|特征|特徵|特征点|特徵點|标志|標誌|地面标志|地面標誌"
)
_SWITCH = re.compile("switch|turnout|^points?$|道岔|轉轍器")
_LINE = re.compile("(?:line|route)(?:name)?|(?:检测|檢測)?(?:[线線][路别別名]|路[线線])(?:名[称稱]?)?")
_TRACK_OR_DIRECTION = re.compile(
    "track(?:name)?|(?:[线線]路)?行[别別]|上下行|股道|(?:mileage|travel)?direction|里程增[减減]|(?:检测|檢測)?方向"
)
_DIRECTIONS = {
    "increasing": re.compile("(?:increasing|ascending|rising)(?:mileage|chainage)?|(?:里程)?增(?:里程)?"),
    "decreasing": re.compile(
        "(?:decreasing|descending|falling)(?:mileage|chainage)?|(?:里程)?[减減](?:里程)?"
    ),
}


@dataclass(frozen=True)
class Route:
    """What the lines above a run's header say of where it went. An empty text means not stated."""

    line: str = ""
    track: str = ""
    direction: str = ""
    """Whether the car travelled towards `increasing` or `decreasing` mileage."""

    def __str__(self) -> str:
        parts = (("line {}", self.line), ("track {}", self.track), ("towards {} mileage", self.direction))
        return ", ".join(form.format(value) for form, value in parts if value)

    @property
    def side(self) -> str:
        """`up` or `down` if the track is called so in any language, and otherwise empty."""
        return folded if (folded := fold_track(self.track)) in SIDES else ""

    def contradicts(self, other: "Route") -> bool:
        """Whether the two name different lines or different tracks.

        One line's name may contain the other's, as when a car adds the depot, but line 1 is not line 11. A
        track called `up` is not compared with one called `2`, since both may be names of one track.
        """
        short, long = sorted((re.sub("line|[线線]", "", fold(each.line)) for each in (self, other)), key=len)
        comparable = bool(self.track and other.track) and bool(self.side) == bool(other.side)
        is_same_line = not short or re.search(rf"(?<!\d){re.escape(short)}(?!\d)", long)
        return not is_same_line or (comparable and fold_track(self.track) != fold_track(other.track))


def read_route(preamble: Sequence[str]) -> Route:
    """Read the line, track and direction from the lines above a header."""
    found: dict[str, str] = {}
    for key, value in _labelled_values(preamble):
        directions = [name for name, words in _DIRECTIONS.items() if words.fullmatch(fold(value))]
        if _LINE.fullmatch(key):
            found.setdefault("line", value)
        elif directions:
            found.setdefault("direction", directions[0])
        elif fold_track(value) in SIDES or not re.search("direction|方向|增", key):
            found.setdefault("track", value)
    return Route(**found)


def _labelled_values(preamble: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each label that is understood, folded, with the value after it or after its colon."""
    for line in preamble:
        cells = re.split(r"[:=]\s*|[\t,;]|\s(?=\w+:)", unicodedata.normalize("NFKC", line[:1000]))
        is_label = [_LINE.fullmatch(key) or _TRACK_OR_DIRECTION.fullmatch(key) for key in map(fold, cells)]
        for index, value in enumerate(cells[1:]):
            if is_label[index] and not is_label[index + 1] and fold(value):
                yield fold(cells[index]), value.strip()[:60]


def is_note(heading: str) -> bool:
    """Whether a column with this heading holds the car's speed or its marks of features."""
    return bool(_SPEED.fullmatch(fold(heading)) or _FEATURE.fullmatch(fold(heading)))


def read_speed_kmh(table: Table) -> F64 | None:
    """Read the car's speed (indexed by row), or return None if no column holds it as numbers."""
    for position in table.columns:
        if match := _SPEED.fullmatch(fold(table.headings[position])):
            with suppress(SlabwatchError):
                return np.abs(read_measurements(table, position)) * UNITS_KMH[match[1]]
    return None


def switch_rows(table: Table) -> Bools:
    """Mark the rows at which a column of features names a switch."""
    marked = np.zeros(len(table.row_numbers), bool)
    for position, cells in table.columns.items():
        if cells.dtype == TEXT and _FEATURE.fullmatch(fold(table.headings[position])):
            rows = np.flatnonzero(cells != "")
            words = cells[rows].tolist()
            is_switch = {word: bool(_SWITCH.search(fold(word))) for word in set(words)}
            marked[rows] |= np.array([is_switch[word] for word in words], bool)
    return marked
