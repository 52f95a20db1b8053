"""What people do to a case."""

from typing import Literal

from slabwatch.cases.case import Case
from slabwatch.errors import SlabwatchError

Verdict = Literal["acknowledged", "shelved", "confirmed", "dismissed", "repaired"]


def give(
    case: Case, verdict: Verdict, data_time: float, kind: str | None = None, until: float | None = None
) -> None:
    """Change the case. A closing counts from `data_time`, the newest moment that the data has reached."""
    # A crew may find, or mend, a defect whose case has meanwhile cleared in cool weather.
    late = case.state == "cleared" and case.origin != "system" and verdict in ("confirmed", "repaired")
    if not (case.is_open or late):
        raise SlabwatchError(f"case {case.id} is already {case.state}")
    if verdict == "confirmed":
        if case.origin == "system":
            raise SlabwatchError(f"case {case.id} is a system case; only a defect can be confirmed")
        assert kind is not None
        case.kind, case.confirmed = kind, True
    if verdict == "dismissed":
        case.confirmed = False
    case.state, case.shelved_until = verdict, until
    if verdict == "acknowledged" and case.confirmed:
        case.state = "confirmed"
    case.updated_at = max(case.updated_at, data_time)
    case.closed_at = None if case.is_open else case.updated_at
