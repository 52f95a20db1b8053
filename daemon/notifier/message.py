"""Folds the items that wait for a recipient into one message that fits its service."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from daemon.notifier.items import ENDING_RANK, NOTICE_RANK, Item
from slabwatch.commands.output import plain

MOST_IN_FULL, MOST_IN_BRIEF = 30, 200
"""A message gives up to this many items in full, and lists up to that many in brief."""
TITLE_CHARACTERS = 80
CUT = "..."


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    rank: int
    """The rank of the first item, by which a service may choose a colour or an icon."""


def fold(items: Sequence[Item], fits: Callable[[Message], bool], has_title: bool = True) -> Message:
    """Return the fullest message that fits, with the most urgent item first.

    Items that do not fit are counted. A service with no title, such as SMS, gets none, to save its space.
    """
    items = sorted(items, key=lambda item: (item.rank, not item.is_urgent))
    title = _title(items) if has_title else ""

    def message(*parts: str, between: str = "\n") -> Message:
        return Message(title, between.join(filter(None, parts)), items[0].rank)

    if len(items) <= MOST_IN_FULL:
        full = message(*(f"{plain(i.text)}\n{plain(i.footnote)}".strip() for i in items), between="\n\n")
        for candidate in (full, message(*(plain(item.text) for item in items))):
            if fits(candidate):
                return candidate
    for count in range(min(len(items), MOST_IN_BRIEF), 0, -1) if len(items) > 1 else ():
        candidate = message(*(plain(item.brief) for item in items[:count]), _left_out(items[count:]))
        if fits(candidate):
            return candidate
    text = plain(items[0].text)
    while text and not fits(message(text + CUT, _left_out(items[1:]))):
        text = text[: len(text) * 19 // 20]
    return message(text + CUT, _left_out(items[1:]))


def _title(items: Sequence[Item]) -> str:
    """Name the first item. Apprise escapes no markup in a title, so only harmless characters are kept."""
    first = " ".join(re.sub(r"[^\w,.:+-]|_", " ", items[0].brief).split())[:TITLE_CHARACTERS]
    return f"Slabwatch: {first}" + (f", and {len(items) - 1} more" if len(items) > 1 else "")


def _left_out(items: Sequence[Item]) -> str:
    """Count items by their rank, as in "More: 2 P1, 14 P3, 1 ended"."""
    names = {NOTICE_RANK: "notice", ENDING_RANK: "ended"}
    counts = Counter(names.get(item.rank, f"P{item.rank}") for item in items)
    return f"More: {', '.join(f'{count} {name}' for name, count in counts.items())}" if items else ""
