"""The site's names for its parallel tracks.

Inside Slabwatch a track is a number, the usual direction of its trains: +1 towards increasing chainage, and
−1 towards decreasing. None stands for every track. Names are used only where a track is read or shown.
"""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from slabwatch.errors import SlabwatchError
from slabwatch.observations.passage import DIRECTIONS

Usual = Literal["increasing", "decreasing", "both"]
"""The direction that a track's trains usually take. Only a single track can have `both`."""
BOTH = "both"
EVERY_TRACK = ("", BOTH, "all", "上下行", "双线", "雙線", "上下線")
"""The words that people use for every track at once."""
SAME_TRACK = (("up", "上行", "上", "上り"), ("down", "下行", "下", "下り"))
"""The trade's words for one track, any of which is understood if the site uses another as the name."""
SUFFIXES = (" track", " line", "线", "線")


@dataclass(frozen=True)
class Tracks:
    """Turns a track's name into its number, and back. With no names, a track is called by its direction."""

    usual: Mapping[str, Usual] = field(default_factory=dict)
    """Each track's name and usual direction, as in site.yaml."""

    def __post_init__(self) -> None:
        keys = [fold_track(name) for name in self.usual]
        for (name, usual), key in zip(self.usual.items(), keys, strict=True):
            if key in EVERY_TRACK or not name.isprintable() or key in {*DIRECTIONS.values()} - {usual}:
                raise ValueError(f"{name!r} cannot be this track's name")
            if keys.count(key) > 1:
                raise ValueError(f"{name!r} is too like another track's name")
        if len(keys) > 1 and {*self.usual.values()} != {*DIRECTIONS.values()}:
            raise ValueError(
                "give each track its usual direction, at least one increasing and one decreasing;"
                " `both` is for a line with a single track"
            )

    @property
    def is_single(self) -> bool:
        """Whether the line has one track, which the trains of both directions use."""
        return len(self.usual) == 1

    @property
    def named(self) -> dict[int | None, str]:
        """Each track that is watched by itself, and its name. A single track has the number None."""
        return {track: self.name(track) for track in ([None] if self.is_single else [*DIRECTIONS])}

    def name(self, track: int | None) -> str:
        """Return a track's name, or `both` for every track.

        The fibre cannot tell apart tracks with the same usual direction, so they share a name: "fast/slow".
        """
        if self.is_single:
            return next(iter(self.usual))
        if track is None:
            return BOTH
        direction = DIRECTIONS[track]
        return "/".join(name for name, usual in self.usual.items() if usual == direction) or direction

    def name_if_known(self, track: int | None) -> str | None:
        """Return the name of a train's track, or None if that track was not recognised."""
        return None if track is None else self.name(track)

    def own_name(self, text: str) -> str | None:
        """Return the name in site.yaml that a person's text means, or None if it means none of them."""
        typed = fold_track(text)
        return next((name for name in self.usual if fold_track(name) == typed), None)

    def knows(self, text: str) -> bool:
        """Whether `number` understands this text."""
        return fold_track(text) in self._numbers()

    def number(self, text: str) -> int | None:
        """Return the track that a person's text names, or None for every track, and refuse any other text."""
        if self.knows(text):
            return self._numbers()[fold_track(text)]
        if self.usual:
            raise SlabwatchError(f"unknown track {text!r}; expected {', '.join(self.usual)} or {BOTH}")
        raise SlabwatchError(
            f"unknown track {text!r}; name the tracks in site.yaml, each with the direction of chainage that"
            " its trains usually take, as in `tracks: {down: increasing, up: decreasing}`"
        )

    def number_if_known(self, text: str) -> int | None:
        """Return the track that a text names, or None if it names every track or is not understood."""
        return self._numbers().get(fold_track(text))

    def _numbers(self) -> dict[str, int | None]:
        by_direction = {usual: None if self.is_single else track for track, usual in DIRECTIONS.items()}
        return (
            dict.fromkeys(EVERY_TRACK)
            | by_direction
            | {fold_track(name): track for track, name in self.named.items()}
            | {fold_track(name): by_direction.get(usual) for name, usual in self.usual.items()}
        )


def share_a_track(one: int | None, other: int | None) -> bool:
    """Whether two things, each on one track or on every track (None), have a track in common."""
    return one is None or other is None or one == other


def fold_track(text: str) -> str:
    """Reduce a track's name to a form in which its usual spellings are equal."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if folded not in EVERY_TRACK:
        folded = next((folded[: -len(end)] for end in SUFFIXES if folded[1:].endswith(end)), folded)
    return next((words[0] for words in SAME_TRACK if folded in words), folded)
