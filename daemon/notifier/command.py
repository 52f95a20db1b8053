"""`slabwatch notify`: sends alerts to people."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import redis
from cyclopts import Parameter

from daemon.notifier.destinations import Destination, destinations
from daemon.notifier.items import notice
from daemon.notifier.service import serve
from daemon.notifier.settings import NotifierSettings, load_notifier_settings
from slabwatch.commands.options import Flag
from slabwatch.commands.output import print_table, start_logs
from slabwatch.errors import SlabwatchError
from slabwatch.publishing.connection import cause, connect
from slabwatch.publishing.events import ALERTS, SITE
from slabwatch.publishing.notifiers import notifier_states
from slabwatch.stop_signals import stop_on_signal
from slabwatch.times import with_zone


def notify(
    *,
    config: Annotated[Path, Parameter(name=["--config", "-c"])] = Path("notify.yaml"),
    test: Flag = False,
) -> None:
    """Send the alerts of all the sites on one Redis to people, by mail, SMS, chat or webhook.

    Args:
        config: The file that lists the recipients.
        test: Send each recipient a trial message, even in quiet hours, try Redis, and exit.
    """
    settings = load_notifier_settings(config)
    try:
        addresses = destinations(settings)
    except SlabwatchError as error:
        raise SlabwatchError(f"{config}: {error}") from None
    if test:
        _try_everything(settings, addresses)
        return
    start_logs()
    with stop_on_signal() as stop:
        serve(settings, addresses, stop)


def _try_everything(settings: NotifierSettings, addresses: Sequence[Destination]) -> None:
    text = f"This is a trial message from Slabwatch, sent at {with_zone(time.time(), settings.timezone)}."
    trial = notice("trial", "trial message", text, is_ending=True)
    with ThreadPoolExecutor(len(addresses)) as pool:
        failures = pool.map(lambda address: address.send([trial]), addresses)
    rows = [
        ("FAIL" if failure else "ok", address.name, failure or _rule(address))
        for address, failure in zip(addresses, failures, strict=True)
    ]
    rows += _try_redis(settings)
    print_table(("Result", "Of", "Detail"), rows, "")
    if failed := [name for result, name, _ in rows if result == "FAIL"]:
        raise SlabwatchError(f"the trial failed for {', '.join(failed)}")


def _rule(address: Destination) -> str:
    """Say what a recipient is sent, as notify.yaml was understood."""
    recipient = address.recipient
    sites = ", ".join(recipient.sites) or "every site"
    rule = f"{address.service_name}: priorities 1 to {recipient.lowest_priority} of {sites}"
    if recipient.quiet_hours:
        rule += "; quiet from {:%H:%M} to {:%H:%M}".format(*recipient.quiet_hours)
    return rule + (f"; daily message at {recipient.daily_message:%H:%M}" if recipient.daily_message else "")


def _try_redis(settings: NotifierSettings) -> list[tuple[str, str, str]]:
    named = sorted({site for recipient in settings.recipients.values() for site in recipient.sites})
    try:
        with connect(settings.redis) as client:
            client.xlen(ALERTS)
            state = notifier_states(client).get(settings.name, "not yet started")
            unknown = [site for site in named if not client.exists(f"{SITE}:{site}")]
    except redis.RedisError as error:
        return [("FAIL", "Redis", cause(error))]
    return [
        ("ok", "Redis", "the alerts can be read"),
        ("ok" if state == "working" else "WARN", "notifier", state),
        *(("WARN", site, "no daemon of this name is running on this Redis") for site in unknown),
    ]
