"""Checks of the site's own files: its tables, its secrets and its model."""

import stat
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from starlette.applications import Starlette

from daemon.checks.report import CheckResult
from daemon.web.server import http_secret, uvicorn_config
from models.classifier.bundle import live_version, load_bundle
from slabwatch.position.track_map import TrackMap
from slabwatch.site.config import Http, Site, is_loopback
from slabwatch.site.users import USERS_FILE, read_users
from slabwatch.store.database import Store
from slabwatch.store.facts import LAST_TRAINING
from slabwatch.store.maps import read_maps
from slabwatch.store.renumbering import pending_map
from slabwatch.store.scans import newest_scan_kind
from slabwatch.tables.ledger import read_ledger
from slabwatch.times import DAY_S, age
from slabwatch.wording import counted

STALE_TRAINING_S = 3 * DAY_S


def configuration(site: Site, config: Path) -> Iterator[CheckResult]:
    """Check that secret files are private, and that the status page can be served safely."""
    yield CheckResult("configuration", "ok", f"{config} describes the site {site.name}")
    if "timezone" not in site.model_fields_set and (offset := time.strftime("%z")) != "+0000":
        found = f"none is set, so typed times are in UTC, but this computer's clock is at {offset}"
        yield CheckResult("time zone", "warn", found, "set `timezone` in site.yaml")
    for path in _secret_files(site, config):
        if path.stat().st_mode & stat.S_IROTH:
            yield CheckResult("secrets", "warn", f"every user can read {path}", f"chmod o-r {path}")
    yield _page(site.http)
    if site.http:
        count = len(read_users(site.state_dir))
        yield CheckResult(
            "users", "ok", f"{count} may sign in" if count else "none, so the page is read-only"
        )


def ledger(site: Site) -> Iterator[CheckResult]:
    """Check that the site has a ledger and that it can be read."""
    if site.ledger:
        warnings: list[str] = []
        entries = read_ledger(site.ledger, site, warnings.append)
        yield CheckResult("ledger", "ok", counted(len(entries), "entry", "entries"))
        for warning in warnings:
            yield CheckResult("ledger", "warn", warning, "see whether that is what you meant")
    else:
        yield CheckResult(
            "ledger", "warn", "none, so no model can be trained", "list what is known in a `ledger`"
        )


def ties(site: Site) -> Iterator[CheckResult]:
    """Check that the site has a track map."""
    if count := len(track_map(site).ties):
        yield CheckResult("track map", "ok", f"{count:,} ties")
    else:
        yield CheckResult(
            "track map", "warn", "none, so positions are fibre distances", "run `slabwatch calibrate`"
        )


def track_map(site: Site) -> TrackMap:
    """Return the track map that the daemon would use if it started now."""
    with Store(site.state_dir, read_only=True) as store:
        return pending_map(store, site) or read_maps(store).current


def _secret_files(site: Site, config: Path) -> list[Path]:
    paths = [site.http.secret_file, site.http.key_file] if site.http else []
    if (users := site.state_dir / USERS_FILE).exists():
        paths.append(users)
    if site.redis:
        paths += [
            site.redis.password_file,
            site.redis.sentinel_password_file,
            site.redis.key_file,
            config if urlsplit(site.redis.url).password else None,
        ]
    return [path for path in paths if path]


def _page(http: Http | None) -> CheckResult:
    if http is None:
        return CheckResult(
            "page", "warn", "no status page or metrics", "add `http: {}` to serve them on loopback"
        )
    http_secret(http)
    uvicorn_config(http, Starlette())
    if not (http.cert_file or is_loopback(http.address[0])):
        return CheckResult(
            "page", "warn", "the secret crosses the network in clear", "give `http` a cert_file"
        )
    return CheckResult("page", "ok", f"{'https' if http.cert_file else 'http'}://{http.listen}/")


def model(site: Site) -> Iterator[CheckResult]:
    """Check that the site has a live model that suits its data, and that training has run lately."""
    version = live_version(site.state_dir)
    with Store(site.state_dir, read_only=True) as store:
        kind, training = newest_scan_kind(store), LAST_TRAINING.read(store)
    if version is None:
        reason = f" ({training.reason})" if training and training.reason else ""
        found = f"none{reason}, so changes are found but not named"
        yield CheckResult(
            "model", "warn", found, "once the ledger's places have scans, run `slabwatch train`"
        )
        return
    manifest = load_bundle(site.state_dir, version).manifest
    if manifest.site != site.name:
        yield CheckResult(
            "model", "fail", f"{version} belongs to the site {manifest.site}", "run `slabwatch train`"
        )
    elif kind and not manifest.fits(kind[0], kind[1] or site.simulated):
        found = f"{version} is not used: it was trained on other bands, or on simulated data"
        yield CheckResult("model", "fail", found, "run `slabwatch train`")
    else:
        yield CheckResult("model", "ok", f"{version} knows {', '.join(manifest.design.classes)}")
    if training and (idle_s := time.time() - training.finished_at) > STALE_TRAINING_S:
        found = f"it last ended well {age(idle_s)}"
        yield CheckResult("training", "warn", found, "see `journalctl -u 'slabwatch-train@*'`")
