"""The state machine of a case. No other module changes a case's state."""

from dataclasses import dataclass
from typing import Literal, get_args

from slabwatch.cases.case import OPEN_STATES, Case, State
from slabwatch.cases.repair import Repair
from slabwatch.errors import SlabwatchError

Verdict = Literal["acknowledged", "shelved", "confirmed", "dismissed", "repaired", "reopened"]
"""What a person says of a case."""
Trigger = Verdict | Literal["cleared", "unshelved", "worsened", "repair_failed", "found_to_be_asset"]
"""Anything that changes the state of a case: a verdict, or what the monitor has found."""


@dataclass(frozen=True)
class Transition:
    """What one trigger does to a case."""

    to: State
    to_if_confirmed: State | None = None
    """The state to which a case moves if a person has confirmed its defect, or None if that is the same as
    `to`.
    """
    allowed_from: tuple[State, ...] = OPEN_STATES
    after_clearing: bool = False
    """Whether the transition is also allowed for a defect's case that has cleared by itself, as happens in
    winter to a defect that shows only in the heat.
    """


TRANSITIONS: dict[Trigger, Transition] = {
    "acknowledged": Transition("acknowledged", to_if_confirmed="confirmed"),
    "shelved": Transition("shelved"),
    "confirmed": Transition("confirmed", after_clearing=True),
    "dismissed": Transition("dismissed"),
    "repaired": Transition("repaired", after_clearing=True),
    "reopened": Transition("open", to_if_confirmed="confirmed", allowed_from=("dismissed", "repaired")),
    "repair_failed": Transition("open", to_if_confirmed="confirmed", allowed_from=("repaired",)),
    "found_to_be_asset": Transition("dismissed", allowed_from=("confirmed", "shelved")),
    "cleared": Transition("cleared"),
    "unshelved": Transition("open", to_if_confirmed="confirmed", allowed_from=("shelved",)),
    "worsened": Transition("open", to_if_confirmed="confirmed"),
}


def is_allowed(case: Case, trigger: Trigger) -> bool:
    """Whether the case is in a state to which the trigger applies."""
    rule, is_cleared_defect = TRANSITIONS[trigger], case.state == "cleared" and case.origin != "system"
    return case.state in rule.allowed_from or (rule.after_clearing and is_cleared_defect)


def transition(
    case: Case, trigger: Trigger, time: float, *, kind: str | None = None, until: float | None = None
) -> None:
    """Move the case to its next state, or refuse and leave it as it was.

    `time` is the interrogator's time. "confirmed" needs the defect's `kind`, and "shelved" needs `until`.
    For "repaired", `until` may give a later time by which the work is surely finished.
    """
    rule, was_repaired = TRANSITIONS[trigger], case.state == "repaired"
    if not is_allowed(case, trigger):
        only = "; only a dismissal or a repair can be taken back" if trigger == "reopened" else ""
        raise SlabwatchError(f"case {case.id} is already {case.state}{only}")
    if trigger == "confirmed":
        if case.origin == "system":
            raise SlabwatchError(f"case {case.id} is a system case; only a defect can be confirmed")
        assert kind is not None
        case.kind, case.confirmed = kind, True
    elif trigger == "dismissed":
        case.confirmed = False
    case.state = rule.to_if_confirmed if case.confirmed and rule.to_if_confirmed else rule.to
    case.shelved_until = until if trigger == "shelved" else None
    case.updated_at = max(case.updated_at, time)
    case.closed_at = None if case.is_open else case.updated_at
    case.needs_attention = case.is_open and (trigger == "reopened" or trigger not in get_args(Verdict))
    if trigger == "repaired" and case.origin != "system":
        sizes_db = (case.tally.change_db, case.tally.announced_db) if case.tally else ()
        # Trains since the crew's visit may have lowered the case's size, so the announced size counts too.
        before_db = max(filter(None, sizes_db), key=abs, default=None)
        case.repair = Repair(case.updated_at, max(case.updated_at, until or time), before_db)
    elif trigger == "reopened" and was_repaired and case.repair:
        case.repair.outcome = "taken_back"
    if case.tally and trigger in ("reopened", "repair_failed"):
        case.tally.start_afresh(case.repair.after_db if case.repair and trigger == "repair_failed" else None)


def is_shelved_at(case: Case, time: float) -> bool:
    """Whether a person has asked for the case to stay quiet at this time."""
    return case.shelved_until is not None and time < case.shelved_until
