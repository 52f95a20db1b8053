"""Reads a track map from its table of tie points."""

from pathlib import Path

from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import EVEN_POSTS, Posts
from slabwatch.position.track_map import ImpossibleTieError, TrackMap
from slabwatch.tables.distances import CHAINAGE, read_metres
from slabwatch.tables.reader import Column, read_table
from slabwatch.tables.sheets import Limits

FIBRE = Column(
    "fibre_m",
    "fibre fiber fibredistance fiberdistance distancealongfibre distancealongfiber"
    " fibreposition fiberposition opticaldistance fibrelength fiberlength"
    " 光纤距离 光纖距離 光纤位置 光纖位置 光纤长度 光纖長度 光缆距离 光纜距離 光纤 光纖 distance",
)


def read_track_map(path: Path, posts: Posts = EVEN_POSTS, encoding: str | None = None) -> TrackMap:
    """Read a track map from ties in any order, or raise an error that names the rows at fault."""
    table = read_table(path, (FIBRE, CHAINAGE), Limits(), encoding=encoding)
    fibre_m = read_metres(table, "fibre_m").tolist()
    chainage_m = read_metres(table, "chainage_m", posts=posts).tolist()
    index_of = {tie: index for index, tie in enumerate(zip(fibre_m, chainage_m, strict=True))}
    ties = tuple(sorted(index_of))
    if len(ties) < 2:
        cause = "a track map needs at least two different ties"
        raise table.error(0, cause) if ties else SlabwatchError(f"{table.sheet.place}: {cause}")
    try:
        return TrackMap(ties, posts=posts)
    except ImpossibleTieError as error:
        other_row = table.row_numbers[index_of[ties[error.earlier]]]
        raise table.error(index_of[ties[error.later]], f"{error}; check it and row {other_row}") from error
