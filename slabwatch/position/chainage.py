"""Positions along the track as railway people write them: K123+456 is 456 m past kilometre post 123.

Inside Slabwatch, a chainage is one continuous distance in metres. It equals 1000 times the post's number plus
the metres past that post, up to the line's first long or short kilometre.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from slabwatch.errors import SlabwatchError

SECTION_M = 1000
"""Section k is the track from chainage k km up to the next."""
FRAGMENT_M = 5
"""The length of a fragment, which is the smallest piece of track that is scored."""
FURTHEST_M = 1e9

# Chinese lines prefix the K by survey stage or side: DK, CK, ZDK, D1K.
_POST = re.compile(r"(-?)(?:(?:[a-z]{1,3}\d?)?km?)? ?(\d+) ?\+ ?(\d+(?:[.,]\d+)?) ?m?", re.IGNORECASE)


@dataclass(frozen=True)
class Posts:
    """Where a line's kilometre posts stand. They are 1000 m apart, except around a realignment."""

    lengths_m: tuple[tuple[int, float], ...] = ()
    """The number and the true length of each long or short kilometre, in rising order."""

    def length_m(self, km: int) -> float:
        """Return the distance from a post to the next."""
        return dict(self.lengths_m).get(km, 1000)

    def post_m(self, km: int) -> float:
        """Return the chainage of a post."""
        return km * 1000 + sum(length_m - 1000 for each, length_m in self.lengths_m if each < km)

    def chainage(self, km: int, past_m: float) -> float:
        """Return the chainage of a place `past_m` after a post, and refuse a place that does not exist."""
        length_m = self.length_m(km)
        if past_m > length_m or past_m == length_m == 1000:
            advice = "; list it under `kilometres` in site.yaml if it is a long one" * (length_m == 1000)
            raise SlabwatchError(
                f"K{km}+{past_m:03g} is not a position, because kilometre {km} is {length_m:g} m long{advice}"
            )
        return self.post_m(km) + past_m

    def split(self, chainage_m: float) -> tuple[int, float]:
        """Return the number of the post before a chainage, and the distance past it."""
        for km, length_m in self.lengths_m:
            if chainage_m < km * 1000:
                break
            if chainage_m < km * 1000 + length_m:
                return km, chainage_m - km * 1000
            chainage_m -= length_m - 1000
        return int(chainage_m // 1000), chainage_m % 1000

    def carried_to(self, other: "Posts", chainage_m: float) -> float:
        """Return the chainage that the same written position has among other posts.

        A position that does not exist among them moves to the end of its kilometre.
        """
        if other == self:
            return chainage_m
        km, past_m = self.split(chainage_m)
        return round(other.post_m(km) + min(past_m, other.length_m(km)), 6)

    def round_places(
        self, from_m: float, to_m: float, ticks: Callable[[float, float], Iterable[float]]
    ) -> list[float]:
        """Return chainages with round positions, for an axis. `ticks` gives round numbers in a range."""
        numbers = ticks(*(self.carried_to(EVEN_POSTS, end_m) for end_m in (from_m, to_m)))
        existing = (number for number in numbers if number % 1000 < self.length_m(int(number // 1000)))
        return [
            at_m for number in existing if from_m <= (at_m := EVEN_POSTS.carried_to(self, number)) <= to_m
        ]


EVEN_POSTS = Posts()
"""The posts of a line that has no long or short kilometre."""


def format_position(chainage_m: float, mapped: bool, posts: Posts) -> str:
    """Write a position to the metre: as K123+456 if it is mapped, and otherwise as a fibre distance."""
    metres = round(chainage_m)
    if not mapped:
        return f"fibre distance {metres} m"
    km, past_m = divmod(-metres, 1000) if metres < 0 else posts.split(chainage_m)
    if round(past_m) >= posts.length_m(km) and metres >= 0:
        km, past_m = posts.split(posts.post_m(km + 1) + 0.001)
    return f"{'-' if metres < 0 else ''}K{km}+{round(past_m):03d}"


def written_post(text: str) -> tuple[int, float] | None:
    """Read text such as `K123+456.5` as a post's number and the metres past it, or else return None."""
    if not (post := _POST.fullmatch(unicodedata.normalize("NFKC", text[:100]).strip())):
        return None
    km, past_m = int(post[2]), float(post[3].replace(",", "."))
    if not post[1]:
        return km, past_m
    before, rest_m = divmod(-(km * 1000 + past_m), 1000)  # the line before K0+000 is written backwards
    return (int(before), rest_m) if past_m < 1000 else None


def parse_chainage(text: str, posts: Posts = EVEN_POSTS) -> float:
    """Read a chainage from a position such as `K123+456.5` or `DK123+456`, or from a number of metres."""
    post = written_post(text)
    try:
        value = (
            posts.chainage(*post)
            if post
            else float(unicodedata.normalize("NFKC", text).strip().removesuffix("m"))
        )
    except ValueError:
        value = math.nan
    if not abs(value) < FURTHEST_M:
        raise SlabwatchError(f"{text[:40]!r} is not a position; write metres (123456) or K123+456")
    return value
