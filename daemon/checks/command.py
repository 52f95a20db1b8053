"""`slabwatch check`: runs every check on a site, and prints the results."""

import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from daemon.checks.report import CheckResult
from daemon.commands import AboveZero
from slabwatch.commands.options import DEFAULT_CONFIG, Config, Flag, Json
from slabwatch.commands.output import plain, print_json, start_logs
from slabwatch.errors import SlabwatchError, describe
from slabwatch.site.config import load_site
from slabwatch.store.loss import RESTORE, StoreLostError, explain
from slabwatch.store.upgrade import UpgradeRefusedError

LISTEN_S = 5.0
"""How long the check listens to the stream by default."""
FILE_ADVICE = "correct the file that is named above"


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
    from daemon.checks.running_daemon import running_daemon

    site = load_site(config)
    failed = False
    start_logs()
    for name, run, advice in (
        ("configuration", partial(site_files.configuration, site, config), FILE_ADVICE),
        ("configuration", partial(site_files.ledger, site), FILE_ADVICE),
        ("configuration", partial(site_files.ties, site), FILE_ADVICE),
        (
            "store",
            partial(computer.store_file, site),
            "run this as the daemon's user, who must own state_dir",
        ),
        ("disk", partial(computer.disk, site), "run this as the daemon's user, who must own state_dir"),
        (
            "stream",
            partial(stream.stream, site, seconds or LISTEN_S),
            "check that the interrogator is publishing at source.endpoint",
        ),
        ("redis", partial(redis_server, site), "correct the `redis` section of site.yaml"),
        ("daemon", partial(running_daemon, site), "run this as the daemon's user"),
        ("device", partial(computer.device, site), "install a CUDA build of PyTorch, or set `device: auto`"),
        ("model", partial(site_files.model, site), "`slabwatch models rollback` restores the previous model"),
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


def _reports(name: str, run: Callable[[], Iterable[CheckResult]], advice: str) -> Iterator[CheckResult]:
    """Yield one check's reports. An error becomes a failed report, so that the later checks still run."""
    try:
        try:
            yield from run()
        except sqlite3.DatabaseError as error:
            raise explain(error) from error
    except StoreLostError as error:
        if name == "store":
            yield CheckResult(name, "fail", describe(error).partition(f"; {RESTORE}")[0], RESTORE)
        else:
            yield CheckResult(
                name, "warn", "not checked, because the store cannot be read", "restore the store"
            )
    except UpgradeRefusedError as error:
        yield CheckResult(name, "fail", describe(error), "do that first, and then check again")
    except (SlabwatchError, OSError) as error:
        yield CheckResult(name, "fail", describe(error), advice)
