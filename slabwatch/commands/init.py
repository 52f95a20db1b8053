"""`slabwatch init`: writes a first site.yaml."""

import json
import sys
import warnings

from pydantic import ValidationError

from slabwatch.commands.options import DEFAULT_CONFIG, Config
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site, load_site
from slabwatch.times import parse_zone

TEMPLATE = """\
# One interrogator and the track that it watches. Only name is required; paths are relative to this file.
name: {name}
state_dir: state

# The zone of the times that people type and read. JSON and events are always in UTC.
timezone: {timezone}

# Each track's name, and the direction of chainage that its trains usually take.
# tracks: {{down: increasing, up: decreasing}}

# Where the rows come from. Bare rows need: protocol: raw, channels, spacing_m, rate_hz and dtype.
source:
  protocol: asn
  endpoint: tcp://127.0.0.1:3333

# Where alerts are sent. Without it they are kept in the store only.
# redis: {{url: "redis://127.0.0.1:6379/0"}}

# Where the status page and the metrics are served.
# http: {{listen: "127.0.0.1:9470"}}

# Known defects and assets: a table of kind, chainage_m and optionally found, repaired.
# ledger: ledger.csv

# A table of fibre_m, chainage_m. Until there is one, or `slabwatch calibrate` has made a map,
# positions are distances along the fibre.
# track_map: ties.csv

# The true length in metres of each long or short kilometre, by the post that begins it.
# kilometres: {{K1027: 1120}}

# The folder into which the geometry car's inspections are dropped.
# geometry: {{inbox: inbox}}
"""

NOTIFY_TEMPLATE = """\
# Who is told of alerts, for all the sites on one Redis. Paths are relative to this file.
redis: {{url: "redis://127.0.0.1:6379/0"}}

# The zone of the quiet hours, and of the times in messages.
timezone: {timezone}

# Each URL is one of Apprise's, which reaches mail, SMS gateways, WeCom, DingTalk, webhooks and more.
recipients:
#  duty phone:
#    url: wecombot://BOT-KEY
#    lowest_priority: 2
#    quiet_hours: 22:00-06:00
#    daily_message: 07:30
#  depot:
#    url: mailtos://USER:PASSWORD@mail.example.org?from=slabwatch@example.org
#    to: [engineer@example.org, foreman@example.org]
"""


def template(name: str) -> str:
    """Return the text of a first site.yaml for a site of this name."""
    return TEMPLATE.format(name=json.dumps(name, ensure_ascii=False), timezone=computer_zone())


def computer_zone() -> str:
    """Return the name of this computer's time zone, or UTC if it has none that can be named."""
    import tzlocal

    try:
        with warnings.catch_warnings(action="ignore"):
            return str(parse_zone(tzlocal.reload_localzone()))
    except (KeyError, ValueError, OSError):
        print("This computer's time zone has no name, so set `timezone` in site.yaml.", file=sys.stderr)
        return "UTC"


def init(name: str | None = None, *, config: Config = DEFAULT_CONFIG) -> None:
    """Write a site.yaml to start from. An existing file is left alone.

    Args:
        name: The site's name, which begins each case's id; by default, the folder's.
    """
    name = (config.resolve().parent.name or "site") if name is None else name.strip()
    try:
        Site(name=name)
    except ValidationError as error:
        raise SlabwatchError(f"name: {error.errors()[0]['msg']}") from None
    if not name.isprintable():
        raise SlabwatchError(f"name: {name!r} holds a character that cannot be printed")
    config.parent.mkdir(parents=True, exist_ok=True)
    try:
        with config.open("x", encoding="utf-8") as file:
            file.write(template(name))
    except FileExistsError:
        raise SlabwatchError(f"{config} exists already; edit it, or name another file with -c") from None
    print(
        f"Wrote {config}, with times in {load_site(config).timezone}."
        " Set source.endpoint and http in it, then try `slabwatch check`."
    )
