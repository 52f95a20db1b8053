"""Decides which alerts are news to a recipient, and words each as one item of a message."""

from dataclasses import dataclass, replace
from datetime import tzinfo

from pydantic import AwareDatetime, BaseModel

from daemon.notifier.settings import Recipient
from slabwatch.cases.case import CLOSED
from slabwatch.times import with_zone

NEW = "new"
NEWS = {"raised": NEW, "worsened": "worse", "reopened": "reopened", "unshelved": "no longer shelved"}
"""The changes that are always worth a message, each with the word that a message uses for it."""
NOTICE_RANK, ENDING_RANK = 0, 10
"""Items are listed by rank: the notifier's own notices, then open cases by priority, then what has ended."""


class CaseAlert(BaseModel):
    """The part of an alert's `data` that a message needs. Sites of other versions may lack or add keys."""

    id: str
    site: str
    origin: str
    kind: str
    state: str
    position: str
    updated_at: AwareDatetime
    change: str = ""
    priority: int = 1
    """A site that gives no priority has all its alerts taken as urgent, so that none is held back."""
    track: str | None = None
    summary: str = ""
    needs_attention: bool = False

    @property
    def place(self) -> str:
        return " ".join(filter(None, (self.position, self.track)))


@dataclass(frozen=True)
class Item:
    """One thing to tell a recipient. A later item with the same subject replaces one that is unsent."""

    subject: str
    rank: int
    is_urgent: bool
    text: str
    brief: str
    """The few words that stand for the text where space is short."""
    footnote: str = ""
    headline: str = ""


@dataclass(frozen=True)
class Told:
    """What a recipient was last told of a case that is still open."""

    priority: int
    place: str
    was_urgent: bool


def notice(subject: str, brief: str, text: str, *, is_urgent: bool = False, is_ending: bool = False) -> Item:
    """Make an item about the notifier or its sources, as opposed to one about a case."""
    return Item(f"notice {subject}", ENDING_RANK if is_ending else NOTICE_RANK, is_urgent, text, brief)


def headline_for(case: CaseAlert, recipient: Recipient, told: Told | None) -> str | None:
    """Return the word for what has happened to a case, or None if that is no news to this recipient.

    Whoever was told of a case is also told when it moves or ends, whatever its priority has become.
    """
    if case.state in CLOSED:
        return case.state if told else None
    if not recipient.follows(case.site) or case.state == "shelved":
        return None
    if case.priority <= recipient.lowest_priority:
        if case.change in NEWS:
            return NEWS[case.change]
        if case.change == "confirmed" and (told is None or case.priority < told.priority):
            return "confirmed"
        if told is None and case.needs_attention:
            return "open"
        if told and case.priority < told.priority:
            return "more urgent"
    return "moved" if told and case.place != told.place else None


def is_urgent(case: CaseAlert, recipient: Recipient, told: Told | None) -> bool:
    """Whether news of a case passes quiet hours.

    A system case does, because track is unwatched. So does the end of a case for which someone was woken.
    """
    if case.state in CLOSED:
        return bool(told and told.was_urgent)
    return case.origin == "system" or case.priority <= recipient.urgent_priority


def case_item(case: CaseAlert, headline: str, urgent: bool, zone: tzinfo) -> Item:
    """Word a case as it now stands."""
    is_closed, is_fault = case.state in CLOSED, case.origin == "system"
    label = case.state.capitalize() if is_closed else f"P{case.priority} {headline}"
    place = "" if case.position == "whole site" else case.place
    what = " ".join(filter(None, (case.kind.replace("_", " ") if is_fault else "", place)))
    # A system case keeps the summary of its fault when it closes, which would read as if the fault remained.
    summary = f"{what}." if (is_fault and is_closed) or not case.summary else case.summary
    state = f" ({case.state})" if case.state in ("acknowledged", "shelved") else ""
    return Item(
        subject=case.id,
        rank=ENDING_RANK if is_closed else case.priority,
        is_urgent=urgent,
        text=f"{label}{state}, {case.site}: {summary}",
        brief=f"{label}, {case.site}: {what}",
        footnote=f"Case {case.id}, {with_zone(case.updated_at.timestamp(), zone)}",
        headline=headline,
    )


def replacing(unsent: Item | None, item: Item) -> Item:
    """Return the item that takes the place of an unsent one, and is as urgent as either."""
    return replace(item, is_urgent=True) if unsent and unsent.is_urgent else item
