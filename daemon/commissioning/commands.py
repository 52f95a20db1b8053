"""The commands `slabwatch record` and `slabwatch calibrate`."""

import sys
from math import inf
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from daemon.commands import AboveZero
from slabwatch.commands.options import DEFAULT_CONFIG, By, Config, Flag, Json, echo_time, who
from slabwatch.commands.output import print_json, start_logs
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import parse_chainage
from slabwatch.site.config import load_site
from slabwatch.stop_signals import stop_on_signal
from slabwatch.times import parse_time
from slabwatch.wording import counted, missing_rows

QUOTA_GB = 10.0
"""By default the recordings in a folder may take this many gigabytes, so that they cannot fill the disk."""
TAP_TEST_S = 4 * 3600.0
"""By default a live tap test listens for at most this many seconds, about one night's work on the track."""
Repeated = Parameter(negative=())


def record(
    *,
    config: Config = DEFAULT_CONFIG,
    out: Path | None = None,
    seconds: AboveZero = None,
    quota_gb: AboveZero = QUOTA_GB,
    json: Json = False,
) -> None:
    """Save the live rows for `replay` and `calibrate`, until the time is up, the quota is reached or Ctrl-C.

    Args:
        out: The folder to save into; by default, `recordings` in the site's state folder.
        seconds: Stop after this many seconds.
        quota_gb: Stop when the folder's recordings, old and new, take this many GB. None is ever deleted.
    """
    from daemon.service.live_rows import live_rows
    from ingest.files.recorder import Recorder
    from slabwatch.store.backups import RECORDINGS

    site = load_site(config)
    folder = out or site.state_dir / RECORDINGS
    start_logs()
    with stop_on_signal() as stop, Recorder(folder, round((quota_gb or QUOTA_GB) * 1e9)) as recorder:
        for rows in () if recorder.full else live_rows(site, seconds or inf, stop):
            recorder.add(rows)
            if recorder.full:
                break
    if recorder.full and not recorder.rows:
        raise SlabwatchError(
            f"{folder}: {recorder.full}; move recordings away, or change --quota-gb or --out"
        )
    stopped = recorder.full or ("interrupted" if stop.is_set() else "the time is up")
    counts = recorder.counts
    if json:
        saved = {"files": list(map(str, recorder.paths)), "rows": recorder.rows, "bytes": recorder.bytes}
        return print_json([saved | {"gaps": counts.gaps, "lost_rows": counts.lost_rows, "stopped": stopped}])
    return print(
        f"Saved {recorder.seconds:,.1f} s ({recorder.bytes / 1e6:,.1f} MB)"
        f" in {counted(len(recorder.paths), 'file')} in {folder},"
        f" with {missing_rows(counts.lost_rows, counts.gaps)}. Stopped: {stopped}."
    )


def calibrate(
    *files: Path,
    config: Config = DEFAULT_CONFIG,
    at: Annotated[list[str] | None, Repeated] = None,
    table: Path | None = None,
    ignore: Annotated[list[int] | None, Repeated] = None,
    seconds: AboveZero = None,
    rate_hz: AboveZero = None,
    spacing_m: AboveZero = None,
    start: str | None = None,
    dry_run: Flag = False,
    out: Path | None = None,
    by: By = None,
    json: Json = False,
) -> None:
    """Make a track map from a tap test: 3 to 30 knocks, a second or so apart, at each known chainage.

    Args:
        files: Recordings of the test. With none, the command listens live until every tap is heard.
        at: A chainage, in metres or as K123+456. Repeat it for each place, in the order knocked.
        table: A table with those chainages in its chainage_m column, instead of --at.
        ignore: Leave out a stray tap, by its number in the list of taps heard. Repeat it for more.
        seconds: Listen live for at most this long; by default, four hours.
        rate_hz: Rows per second, for .npy files that `record` did not make.
        spacing_m: Metres between channels, for such .npy files. It overrides a vendor file's own.
        start: The time of the first row, for such .npy files.
        dry_run: Show the new track map, but do not store it.
        out: Also write the map's ties (pairs of fibre distance and chainage) to this CSV file.
    """
    from daemon.commissioning import tap_test
    from daemon.commissioning.tap_report import report
    from daemon.commissioning.tap_table import read_tap_chainages
    from ingest.files.recordings import open_recordings
    from slabwatch.commands.track_map import write_ties
    from slabwatch.store.database import Store

    site = load_site(config)
    name = who(by)
    begins = None if start is None else parse_time(start, site.timezone)
    ignored = set(ignore or ())
    if bool(at) == bool(table):
        raise SlabwatchError(
            "give the chainages knocked at, in order, either with --at for each or in a --table"
        )
    given_m = (
        read_tap_chainages(table, site) if table else [parse_chainage(each, site.posts) for each in at or ()]
    )
    chainages_m = tap_test.distinct_places(given_m)
    if out and not out.parent.is_dir():
        raise SlabwatchError(f"{out.parent}: no such folder")
    if out and out.exists() and any(out.samefile(path) for path in (table, *files) if path and path.exists()):
        raise SlabwatchError(f"{out}: --out would overwrite an input")
    start_logs()
    with Store(site.state_dir) as store:
        tap_test.prepare_site(site, store)
        if files:
            rate_hz = rate_hz or site.source.known_rate_hz
            recordings = open_recordings(files, rate_hz, spacing_m or site.source.spacing_m, begins)
            listener = tap_test.listen_to_recordings(site, recordings)
        else:
            print(f"Listening for {len(chainages_m)} taps. Ctrl-C ends the test.", file=sys.stderr)
            listener = tap_test.listen_live(site, len(chainages_m) + len(ignored), seconds or TAP_TEST_S)
        result = tap_test.fit_heard_taps(site, store, listener, chainages_m, ignored)
        if out:
            write_ties(out, result.track_map.ties, site.posts)
        if not dry_run:
            tap_test.store_map(site, store, result, f"tap test, by {name}")
    echo_time("--start", begins, site.timezone)
    report(result, listener, written=not dry_run, json=json)
