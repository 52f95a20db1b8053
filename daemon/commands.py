"""`slabwatch run` and `slabwatch replay`."""

import faulthandler
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from daemon.service.self_report import remove_report
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Flag, Json, echo_time
from slabwatch.commands.output import print_json, progress, send_queued, start_logs
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site, load_site
from slabwatch.store.database import Store
from slabwatch.store.locks import folder_lock
from slabwatch.times import parse_time
from slabwatch.wording import counted, missing_rows

AboveZero = Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=float("inf")))]


@contextmanager
def _sole_writer(site: Site) -> Iterator[None]:
    """Hold the lock that lets only one `run` or `replay` use a state folder at a time."""
    with folder_lock(site.state_dir, "monitor") as ours:
        if not ours:
            raise SlabwatchError(
                f"{site.state_dir} is in use by another `slabwatch run` or `replay`; stop it first"
            )
        remove_report(site.state_dir)
        yield


def run(*, config: Config = DEFAULT_CONFIG) -> None:
    """Watch the track: follow trains on the interrogator's stream, score them, and send alerts."""
    site = load_site(config)
    # Warming up can take minutes, and until it is over there is nothing to save.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    faulthandler.enable(all_threads=True)  # systemd's watchdog aborts, and the journal then shows what hung
    start_logs()
    with _sole_writer(site):
        from daemon.service.live import Monitor

        with Store(site.state_dir) as store:
            Monitor(site, store).run()


def replay(
    *files: Annotated[Path, Parameter(required=True)],
    config: Config = DEFAULT_CONFIG,
    rate_hz: AboveZero = None,
    spacing_m: AboveZero = None,
    start: str | None = None,
    publish: Flag = False,
    json: Json = False,
) -> None:
    """Run recordings through the same stages as live data, and keep the results in the site's store.

    Args:
        files: Vendor files, .npy rows (time × channel) or .npz scans.
        rate_hz: Rows a second, for .npy files.
        spacing_m: Metres between channels, for .npy files. It overrides a vendor file's own.
        start: When the first .npy file begins (local time, or Unix seconds); the rest follow it.
        publish: Send the alerts and passages to Redis, as the live daemon would.
    """
    site = load_site(config)
    if not files:
        raise SlabwatchError("name at least one file to replay")
    if publish and site.redis is None:
        raise SlabwatchError(f"{config}: --publish needs a `redis` section")
    start_time = None if start is None else parse_time(start, site.timezone)
    start_logs()
    with _sole_writer(site), Store(site.state_dir) as store:
        from daemon.replay import replay

        with progress("Replaying") as advance:
            summary = replay(
                site,
                store,
                files,
                rate_hz=rate_hz,
                spacing_m=spacing_m,
                start=start_time,
                publish=publish,
                advance=advance,
            )
        if publish:
            send_queued(site, store)
    echo_time("--start", start_time, site.timezone)
    if json:
        print_json([summary])
    else:
        print(
            f"Replayed {counted(summary['rows'], 'row')} of {counted(summary['channels'], 'channel')}:"
            f" {counted(summary['passages'], 'new passage')}, {summary['passages_skipped']:,} already stored,"
            f" {counted(summary['cases_raised'], 'case')} raised,"
            f" {missing_rows(summary['lost_rows'], summary['gaps'])}."
        )
