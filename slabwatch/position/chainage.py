"""Positions along the track as railway people write them: K123+456 is 123,456 m."""

import math
import re
import unicodedata

from slabwatch.errors import SlabwatchError

SECTION_M = 1000
"""Section k is the track from chainage k km up to the next."""
FRAGMENT_M = 5
"""The length of a fragment, which is the smallest piece of track that is scored."""
FURTHEST_M = 1e9

# Chinese lines prefix the K by survey stage or side: DK, CK, ZDK, D1K.
_POST = re.compile(r"(-?)(?:(?:[a-z]{1,3}\d?)?km?)? ?(\d+) ?\+ ?(\d+(?:[.,]\d+)?) ?m?", re.IGNORECASE)


def format_position(chainage_m: float, mapped: bool) -> str:
    """Write a position to the metre: as K123+456 if it is mapped, and otherwise as a fibre distance."""
    metres = round(chainage_m)
    if not mapped:
        return f"fibre distance {metres} m"
    km, rest = divmod(abs(metres), 1000)
    return f"{'-' if metres < 0 else ''}K{km}+{rest:03d}"


def parse_chainage(text: str) -> float:
    """Read a chainage in metres from text such as `123456.5`, `K123+456.5`, `DK123+456` or `130+0100.25`."""
    plain = unicodedata.normalize("NFKC", text).strip()
    if post := _POST.fullmatch(plain):
        sign, km, metres = post[1], float(post[2]), float(post[3].replace(",", "."))
        # 1000 m or more after the + is a typing error or a lengthened kilometre. The sum would be wrong.
        value = float(f"{sign}{km * 1000 + metres}") if metres < 1000 else math.nan
    else:
        try:
            value = float(plain.removesuffix("m"))
        except ValueError:
            value = math.nan
    if not abs(value) < FURTHEST_M:
        raise SlabwatchError(f"{text[:40]!r} is not a position; write metres (123456) or K123+456")
    return value
