"""Reads what a person has typed into a page's address or its filter form. A fault raises `SlabwatchError`."""

from collections.abc import Collection, Mapping
from datetime import date, timedelta
from math import inf
from urllib.parse import urlencode

from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import parse_chainage
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Stretch
from slabwatch.times import local, parse_time

SPANS = {"7": "a week", "31": "a month", "92": "three months", "366": "a year"}
"""The numbers of days that a map or a place's history can show."""
USUAL_SPAN = "92"


class Query:
    """The parameters of one address, in the site's own terms. An empty parameter counts as not given."""

    def __init__(self, site: Site, parameters: Mapping[str, str]) -> None:
        self._site = site
        self._given = {name: text.strip() for name, text in parameters.items() if text.strip()}

    def text(self, name: str) -> str:
        return self._given.get(name, "")

    def choice(self, name: str, choices: Collection[str], usual: str = "") -> str:
        if (chosen := self.text(name) or usual) not in (usual, *choices):
            raise SlabwatchError(f"{name} cannot be {chosen[:40]!r}; expected {', '.join(choices)}")
        return chosen

    def count(self, name: str) -> int:
        """Return a whole number that is not negative, or 0 if none is given."""
        if not ((text := self.text(name) or "0").isdecimal() and len(text) < 10):
            raise SlabwatchError(f"{name} cannot be {text[:40]!r}; expected a whole number")
        return int(text)

    def track(self) -> int | None:
        return self._site.tracks.number(self.text("track"))

    def place(self, name: str) -> float:
        return parse_chainage(self.text(name), self._site.posts)

    def stretch(self) -> Stretch:
        """Return the stretch between `from` and `to`, in either order. A missing end is infinite."""
        one, other = (
            self.place(name) if self.text(name) else end for name, end in (("from", -inf), ("to", inf))
        )
        return min(one, other), max(one, other)

    def day(self, name: str) -> date | None:
        zone = self._site.timezone
        return local(parse_time(self.text(name), zone), zone).date() if self.text(name) else None

    def days(self, usual_last: date) -> tuple[date, date]:
        """Return the first and the last of the `days` days that end with `until`, or with `usual_last`."""
        last = self.day("until") or usual_last
        return last - timedelta(int(self.choice("days", SPANS, USUAL_SPAN)) - 1), last

    def but(self, **changed: object) -> str:
        """Return the query with some parameters changed, and without those that are then None or empty."""
        return urlencode(
            {name: value for name, value in (self._given | changed).items() if value not in (None, "")}
        )
