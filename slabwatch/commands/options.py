"""Options that several commands take."""

import getpass
import os
import sys
from collections.abc import Sequence
from datetime import tzinfo
from math import isfinite
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site, load_site
from slabwatch.times import parse_span, with_zone

DEFAULT_CONFIG = Path("site.yaml")
Config = Annotated[Path, Parameter(name=["--config", "-c"], help="The site's configuration.")]
DEFAULT_CONFIGS = (DEFAULT_CONFIG,)
Configs = Annotated[
    tuple[Path, ...],
    Parameter(
        name=["--config", "-c"],
        consume_multiple=True,
        negative=(),
        show_default=False,
        help="The configuration of each site, as in -c */site.yaml; by default, site.yaml.",
    ),
]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Json = Annotated[Flag, Parameter(help="Print one JSON object a line.")]
By = Annotated[str | None, Parameter(help="The name to record for this action; by default, your login.")]
Track = Annotated[str | None, Parameter(help="Only this track, by its name in site.yaml.")]
Note = Annotated[str, Parameter(help="A remark to keep in the record.", show_default=False)]


def load_sites(configs: Sequence[Path]) -> list[Site]:
    """Read several sites' configurations. A site that is given twice counts once."""
    if not configs:
        raise SlabwatchError("--config needs at least one file")
    return list({site.state_dir.resolve(): site for site in map(load_site, configs)}.values())


def who(by: str | None) -> str:
    """Return the name to record for an action: the `--by` option, or else the user's login."""
    try:
        return by or os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        raise SlabwatchError("this account has no name; say who you are with --by") from None


def echo_time(option: str, unix_s: float | None, zone: tzinfo) -> None:
    """Say on standard error how an option's time was understood, if the option was given."""
    if unix_s is not None and isfinite(unix_s):
        print(f"{option} is {with_zone(unix_s, zone)}.", file=sys.stderr)


def typed_span(since: str | None, until: str | None, zone: tzinfo) -> tuple[float, float]:
    """Read `--since` and `--until`, and say on standard error how they were understood."""
    first, last = parse_span(since, until, zone)
    echo_time("--since", first, zone)
    echo_time("--until", last, zone)
    return first, last
