"""`slabwatch alerts`: acting on a case. All of these commands work while the daemon runs."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from slabwatch.cases.case import Case
from slabwatch.commands.options import DEFAULT_CONFIG, By, Config, Flag, Note, who
from slabwatch.commands.output import send_queued
from slabwatch.site.config import load_site
from slabwatch.store.site_store import site_store
from slabwatch.times import parse_time, with_zone

if TYPE_CHECKING:
    from slabwatch.cases.actions import CaseActions

CaseName = Annotated[str, Parameter(help="The case's id, or the part after the site's name.")]


def acknowledge(case: CaseName, *, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = "") -> None:
    """Say that you have seen a case. The case stays open, and alerts again if it worsens."""
    _act(config, by, "acknowledged", lambda actions: actions.acknowledge(case, note))


def shelve(
    case: CaseName, *, until: str, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = ""
) -> None:
    """Keep a case quiet until a date. Trains still add evidence to a shelved case.

    Args:
        until: The local date or time at which the case may alert again.
    """
    unix_s = parse_time(until, load_site(config).timezone)
    _act(config, by, "shelved", lambda actions: actions.shelve(case, unix_s, note))


def confirm(
    case: CaseName, *, kind: str = "", config: Config = DEFAULT_CONFIG, by: By = None, note: Note = ""
) -> None:
    """Say that the defect was found, and what it is. A confirmed case becomes an example for training.

    Args:
        kind: One of the site's kinds, such as crevice, cracking, bulge or beam_gap. An arch needs none.
    """
    _act(config, by, "confirmed", lambda actions: actions.confirm(case, kind, note))


def dismiss(
    case: CaseName, *, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = "", no_visit: Flag = False
) -> None:
    """Close a case at which nothing was found.

    Training does not take a dismissed place for healthy track, and the place alerts again if it worsens.

    Args:
        no_visit: Nobody went to look, so reports are not to count this as a visit that found nothing.
    """
    verdict = "dismissed without a visit" if no_visit else "dismissed"
    _act(config, by, verdict, lambda actions: actions.dismiss(case, note, without_visit=no_visit))


def repaired(case: CaseName, *, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = "") -> None:
    """Close a case that has been repaired. It reopens if the next trains still show the defect."""
    _act(config, by, "repaired", lambda actions: actions.mark_repaired(case, note))


def reopen(case: CaseName, *, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = "") -> None:
    """Take back a dismissal or a repair. The case opens again under the same id."""
    _act(config, by, "reopened", lambda actions: actions.reopen(case, note))


def note(case: CaseName, text: str, *, config: Config = DEFAULT_CONFIG, by: By = None) -> None:
    """Add a note to a case's record. The case does not change, and no alert is sent.

    Args:
        text: The note.
    """
    _act(config, by, "noted", lambda actions: actions.add_note(case, text))


def _act(config: Path, by: str | None, verdict: str, action: Callable[["CaseActions"], Case]) -> None:
    from slabwatch.cases.actions import CaseActions  # it imports NumPy, which `alerts list` does without

    site = load_site(config)
    with site_store(site) as store:
        case = action(CaseActions(site, store, who(by)))
        until = f" until {with_zone(case.shelved_until, site.timezone)}" if case.shelved_until else ""
        print(f"{case.id} at {site.terms.position(case)}: {verdict}{until}.")
        if verdict == "confirmed" and not case.is_open:
            print(
                f"A {case.kind} is an asset, so the case is closed. Only a further change there will alert."
            )
        if verdict == "dismissed" and case.origin != "system":
            print(
                "Without --no-visit, reports count this as a visit that found nothing.",
                file=sys.stderr,
            )
        send_queued(site, store)
