"""Reads where each row of a ledger is: at one chainage or over a range, and on which track."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slabwatch.arrays import F64, Bools
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import Posts, written_post
from slabwatch.site.config import Site
from slabwatch.site.tracks import SAME_TRACK, Tracks, fold_track
from slabwatch.tables.bulk import TEXT, UNMEASURED, Cells
from slabwatch.tables.distances import CHAINAGE, read_metres
from slabwatch.tables.reader import BRACKETED, Column, Table, fold

_BARE_STARTS, _BARE_ENDS = "from start 起点 起點", "to end 终点 終點"
_MAYBE_TRACK = "line road direction 线别 線別 线路 線路 方向"
PLACE_COLUMNS = (
    replace(CHAINAGE, spellings=f"{CHAINAGE.spellings} 里程范围 里程範圍 起止里程 起讫里程", unless="from_m"),
    Column(
        "from_m",
        "fromchainage chainagefrom startchainage chainagestart frommileage startmileage"
        f" 起点里程 起點里程 起始里程 开始里程 開始里程 {_BARE_STARTS}",
        required=False,
    ),
    Column(
        "to_m",
        "tochainage chainageto endchainage chainageend tomileage endmileage"
        f" 终点里程 終點里程 终止里程 終止里程 结束里程 結束里程 {_BARE_ENDS}",
        required=False,
    ),
    Column(
        "track", f"track trackname 行别 行別 线路行别 線路行別 上下行 股道 {_MAYBE_TRACK}", required=False
    ),
)
_RANGE = re.compile(r"(.*?[\dm米里]) ?(?:[-~〜–—至到]+|to|\.\.) ?(\D{0,5}\d.*)", re.IGNORECASE)
_POST_OF = re.compile(r"(.*\+) ?(\d+)(?:[.,]\d+)? ?m?")
_METRES_ALONE = re.compile(r"\+?(\d{1,4})(?:[.,]\d+)? ?m?")
_PLAIN_PLACE = re.compile(r"[Kk]?[0-9]+(?:\+[0-9]+)?(?:\.[0-9]+)?")
_UNIT_OF = re.compile(r"[\d.,' ]+(\D+)")
MOST_BACKWARDS_M = 100
"""A range such as K41+990~010 that runs further back than this is refused, as it may pass the next post."""

RowTrack = tuple[int | None, str]
"""A row's track's number, and that track's name if it has no known number."""
ANY_TRACK = None, ""


class Places(NamedTuple):
    """Each row's first and last chainage, and its track."""

    from_m: F64
    to_m: F64
    tracks: list[RowTrack]


def read_places(table: Table, site: Site, warn: Callable[[str], object]) -> tuple[Places, Table]:
    """Return each row's place, and the table without any column that only seemed to belong to the place."""
    tracks = site.tracks
    table = _without_lookalikes(table, tracks)
    words = [*tracks.usual, *(word for same in SAME_TRACK for word in same), "上下行", "both"]
    track_word = (
        rf"(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})(?: track| line|线|線)?"
    )
    at_either_end = re.compile(rf"^{track_word}[ ,:]*(?=[a-z]{{0,3}}\d)|[ ,]*{track_word}$", re.IGNORECASE)
    columns = [name for name in ("from_m", CHAINAGE.name) if name in table.positions]
    first_m, last_m = np.full((2, len(table.row_numbers)), np.nan)
    named: list[tuple[str, ...]] = list(zip(table.cells("track").tolist()))
    for name in [*columns, *["to_m"] * ("to_m" in table.positions)]:
        starts, ends = table.cells(name).tolist(), np.full(len(named), "", TEXT)
        has_start = np.ones(len(named), bool)
        for index in [index for index, cell in enumerate(starts) if not _PLAIN_PLACE.fullmatch(cell)]:
            is_needed = name == columns[-1] and np.isnan(first_m[index])
            if starts[index].lower() in UNMEASURED and not is_needed:
                has_start[index] = False
                continue
            text = unicodedata.normalize("NFKC", starts[index][:100])
            named[index] += tuple(BRACKETED.findall(text))
            text = BRACKETED.sub("", text).strip()
            named[index] += tuple(word.strip(" ,:") for word in at_either_end.findall(text))
            starts[index], ends[index] = _split_range(at_either_end.sub("", text))
        for cells, given in ((np.array(starts, TEXT), has_start), (ends, ends != "")):
            metres = _read_cells(table, name, cells, given, site.posts)
            first_m, last_m = np.fmin(first_m, metres), np.fmax(last_m, metres)
    return Places(first_m, last_m, _tracks_of_rows(table, named, tracks, warn)), table


def _without_lookalikes(table: Table, tracks: Tracks) -> Table:
    """Release the columns whose headings mean something else, as "End" may mean a date."""
    positions = dict(table.positions)
    for name, bare in (("from_m", _BARE_STARTS), ("to_m", _BARE_ENDS)):
        if {name, CHAINAGE.name} <= positions.keys() and fold(table.heading(name)) in bare.split():
            cells = [cell for cell in table.cells(name).tolist() if cell.lower() not in UNMEASURED]
            if not all(map(written_post, cells)):
                del positions[name]
    in_doubt = "track" in positions and fold(table.heading("track")) in _MAYBE_TRACK.split()
    if in_doubt and not any(cell and tracks.knows(cell) for cell in set(table.cells("track").tolist())):
        del positions["track"]
    return replace(table, positions=positions)


def _split_range(text: str) -> tuple[str, str]:
    """Return a range's two ends, each written in full, or one place and an empty text."""
    if not (ends := _RANGE.fullmatch(text)):
        return text, ""
    start, end = ends.groups()
    if (post := _POST_OF.fullmatch(start)) and (metres := _METRES_ALONE.fullmatch(end)):  # K41+700~713
        if int(post[2]) - int(metres[1]) > MOST_BACKWARDS_M:
            return text, ""
        return start, post[1] + end.lstrip("+")
    if (unit := _UNIT_OF.fullmatch(end)) and start[-1].isdigit() and "+" not in start:
        return start + unit[1], end  # 41.7-41.8 km
    return start, end


def _read_cells(table: Table, name: str, cells: Cells, given: Bools, posts: Posts) -> F64:
    """Read the `given` cells as if they were the whole of a column of chainages. Other rows get NaN."""
    metres, rows = np.full(len(cells), np.nan), slice(None) if given.all() else given
    if given.any():
        columns = {**table.columns, table.positions[name]: cells}
        columns = {position: column[rows] for position, column in columns.items()}
        part = replace(table, columns=columns, row_numbers=table.row_numbers[rows])
        metres[rows] = read_metres(part, name, posts=posts)
    return metres


def _tracks_of_rows(
    table: Table, named: list[tuple[str, ...]], tracks: Tracks, warn: Callable[[str], object]
) -> list[RowTrack]:
    """Return each row's track from the words that name it, in its own column or beside the chainage.

    An unknown word is refused, unless the site names no tracks at all.
    """
    meanings: dict[str, RowTrack] = dict.fromkeys(UNMEASURED, ANY_TRACK)
    has_warned, found = False, dict.fromkeys(named, meanings[""])
    for words in found:
        for word in (word for word in words if word.lower() not in meanings):
            try:
                meanings[word.lower()] = tracks.number(word[:100]), ""
            except SlabwatchError as error:
                if tracks.usual:
                    raise table.error(named.index(words), str(error)) from None
                if not has_warned:
                    until = (
                        "Until then, such a row's repair closes a case only once trains show the defect gone"
                    )
                    warn(f"{table.error(named.index(words), str(error))}. {until}")
                meanings[word.lower()], has_warned = (None, fold_track(word[:100])), True
        given = [meanings[word.lower()] for word in words if meanings[word.lower()] != ANY_TRACK]
        if len({number for number, _ in given} - {None}) > 1:
            raise table.error(
                named.index(words),
                f"the row names two tracks, {' and '.join(map(repr, filter(None, words)))}",
            )
        found[words] = next(iter(given), ANY_TRACK)
    return [found[words] for words in named]
