"""Options that several commands take."""

import getpass
import os
import sys
from datetime import tzinfo
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from slabwatch.errors import SlabwatchError
from slabwatch.times import parse_span, parse_time, with_zone

DEFAULT_CONFIG = Path("site.yaml")
Config = Annotated[Path, Parameter(name=["--config", "-c"], help="The site's configuration.")]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Json = Annotated[Flag, Parameter(help="Print one JSON object a line.")]
By = Annotated[str | None, Parameter(help="The name to record for this action; by default, your login.")]
Track = Annotated[str | None, Parameter(help="Only this track, by its name in site.yaml.")]
Note = Annotated[str, Parameter(help="A remark to keep in the record.", show_default=False)]


def who(by: str | None) -> str:
    """Return the name to record for an action: the `--by` option, or else the user's login."""
    try:
        return by or os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        raise SlabwatchError("this account has no name; say who you are with --by") from None


def typed_time(option: str, text: str, zone: tzinfo) -> float:
    """Read an option's time, and say on standard error how it was understood."""
    unix_s = parse_time(text, zone)
    print(f"{option} is {with_zone(unix_s, zone)}.", file=sys.stderr)
    return unix_s


def typed_span(since: str | None, until: str | None, zone: tzinfo) -> tuple[float, float]:
    """Read `--since` and `--until`, and say on standard error how they were understood."""
    span = parse_span(since, until, zone)
    for option, text, unix_s in zip(("--since", "--until"), (since, until), span, strict=True):
        if text:
            print(f"{option} is {with_zone(unix_s, zone)}.", file=sys.stderr)
    return span
