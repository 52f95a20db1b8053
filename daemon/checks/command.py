"""`slabwatch check`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from daemon.checks.report import Report
from daemon.commands import AboveZero
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Flag, Json
from slabwatch.commands.output import plain, print_json, start_logs
from slabwatch.errors import SlabwatchError, describe
from slabwatch.site.config import load_site

LISTEN_S = 5.0
MEND = "mend the file that is named"


def check(
    *,
    config: Config = DEFAULT_CONFIG,
    seconds: AboveZero = LISTEN_S,
    strict: Flag = False,
    json: Json = False,
) -> None:
    """Check a site from end to end, and say what to do about each fault. The daemon may be running.

    Args:
        seconds: How long to listen to the stream.
        strict: Exit with status 1 if a check fails.
    """
    from daemon.checks import computer, site_files, stream
    from daemon.checks.redis_server import redis_server

    site, failed = load_site(config), False
    start_logs()
    for name, run, advice in (
        ("configuration", partial(site_files.configuration, site, config), MEND),
        ("configuration", partial(site_files.ledger, site), MEND),
        ("configuration", partial(site_files.ties, site), MEND),
        ("disk", partial(computer.disk, site), "run this as the daemon's user, who must own state_dir"),
        (
            "stream",
            partial(stream.stream, site, seconds or LISTEN_S),
            "see that the interrogator publishes there",
        ),
        ("redis", partial(redis_server, site), "mend the `redis` section"),
        ("device", partial(computer.device, site), "install a CUDA build of PyTorch, or set `device: auto`"),
        ("model", partial(site_files.model, site), "`slabwatch models rollback` returns to the one before"),
    ):
        for report in _reports(name, run, advice):
            failed |= report.status == "fail"
            if json:
                print_json([vars(report)])
            else:
                status = report.status if report.status == "ok" else report.status.upper()
                print(f"{status:5} {report.check:14} {plain(report.found)}", flush=True)
                if report.advice:
                    print(f"{'':20} -> {plain(report.advice)}")
    if strict and failed:
        sys.exit(1)


def _reports(name: str, run: Callable[[], Iterable[Report]], advice: str) -> Iterator[Report]:
    try:
        yield from run()
    except (SlabwatchError, OSError) as error:
        yield Report(name, "fail", describe(error), advice)
