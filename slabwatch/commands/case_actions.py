"""`slabwatch alerts`: acting on a case. All of these work while the daemon runs."""

import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from slabwatch.cases.case import ARCHING
from slabwatch.cases.lifecycle import Verdict, give
from slabwatch.cases.system_faults import SPLICE
from slabwatch.commands.options import DEFAULT_CONFIG, By, Config, Note, who
from slabwatch.commands.output import send_queued
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import load_site
from slabwatch.store.cases import Change, announce, find_case
from slabwatch.store.database import Store
from slabwatch.store.passages import data_time
from slabwatch.times import parse_time, rfc3339

CaseName = Annotated[str, Parameter(help="The case's id, or the part after the site's name.")]


def acknowledge(case: CaseName, *, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = "") -> None:
    """Say that you have seen a case. It stays open, and alerts again if it worsens."""
    _record(config, case, "acknowledged", by, note)


def shelve(
    case: CaseName, *, until: str, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = ""
) -> None:
    """Keep a case quiet until a date. Its evidence still gathers.

    Args:
        until: A date or time (UTC).
    """
    _record(config, case, "shelved", by, note, until=parse_time(until))


def confirm(
    case: CaseName, *, kind: str = "", config: Config = DEFAULT_CONFIG, by: By = None, note: Note = ""
) -> None:
    """Say that the defect was found, and what it is. That becomes a label for training.

    Args:
        kind: One of the site's kinds, such as crevice, cracking, bulge or beam_gap. An arch needs none.
    """
    _record(config, case, "confirmed", by, note, kind="_".join(kind.lower().replace("-", " ").split()))


def dismiss(case: CaseName, *, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = "") -> None:
    """Close a case at which nothing was found. The place stays unlabelled, and alerts again if it worsens."""
    _record(config, case, "dismissed", by, note)


def repaired(case: CaseName, *, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = "") -> None:
    """Close a case that has been repaired. The place's baseline starts afresh."""
    _record(config, case, "repaired", by, note)


def _record(
    config: Path,
    name: str,
    verdict: Verdict,
    by: str | None,
    note: str,
    kind: str | None = None,
    until: float | None = None,
) -> None:
    site = load_site(config)
    with Store(site.state_dir) as store:
        with store.transaction():
            case, now = find_case(store, name), data_time(store)
            if case.origin == "geometry" and kind in ("", ARCHING):
                kind = ARCHING
            elif kind is not None and kind not in site.kinds:
                cause = f"unknown kind {kind!r}" if kind else "say what it is with --kind"
                raise SlabwatchError(f"{cause}; expected {', '.join(site.kinds)}")
            if until is not None and until <= max(now, case.updated_at):
                raise SlabwatchError(f"--until {rfc3339(until)} has already passed")
            if (case.origin, case.kind, verdict) == ("system", SPLICE, "repaired"):
                raise SlabwatchError(
                    "a splice's case is closed by `slabwatch map accept`, which corrects the map"
                )
            give(case, verdict, now, kind, until)
            announce(
                store, case, Change(case.id, time.time(), verdict, who(by), note), site.redis is not None
            )
        print(f"{case.id} at {case.position}: {verdict}.")
        send_queued(site, store)
