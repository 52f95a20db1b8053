"""`slabwatch map`: the track map and its splices."""

from collections.abc import Iterable
from pathlib import Path

from cyclopts import App

from slabwatch.cases.actions import CaseActions
from slabwatch.commands.options import DEFAULT_CONFIG, By, Config, Json, Note, who
from slabwatch.commands.output import print_json, print_table, send_queued
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import Posts
from slabwatch.position.slack_loops import todays_ties
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from slabwatch.store.maps import map_versions, read_maps
from slabwatch.store.renumbering import follow_site, pending_map
from slabwatch.store.site_store import site_store
from slabwatch.times import rfc3339, to_the_minute, with_zone

app = App(name="map", help="Show or update the track map, or accept a splice.")


@app.command
def show(*, config: Config = DEFAULT_CONFIG, out: Path | None = None, json: Json = False) -> None:
    """Show the track map: its splices, its versions, and its ties as the splices have moved them.

    Args:
        out: Write the ties to this CSV file, in the form that `track_map` reads.
    """
    site = load_site(config)
    with Store(site.state_dir, read_only=True) as store:
        edited, versions = pending_map(store, site), map_versions(store)
        track_map = edited or read_maps(store).current
    if edited:
        source = site.track_map or config
        versions.append((edited.version, source.name, source.stat().st_mtime))
    ties = [(round(fibre_m, 3), round(chainage_m, 3)) for fibre_m, chainage_m in todays_ties(track_map)]
    if out and not ties:
        raise SlabwatchError("this site has no track map to write; `slabwatch calibrate` makes one")
    if out:
        write_ties(out, ties, track_map.posts)
    if json:
        shown = {
            "version": track_map.version,
            "mapped": track_map.mapped,
            "in_use": not edited,
            "ties": [{"fibre_m": f, "chainage_m": c} for f, c in ties],
            "splices": [{"fibre_m": at_m, "added_m": added_m} for at_m, added_m in track_map.splices],
            "versions": [{"version": v, "source": s, "made_at": rfc3339(t)} for v, s, t in versions],
        }
        return print_json([shown])
    pending = " (as edited; the daemon, a replay or `map update` will take it in)" if edited else ""
    print(f"Track map {track_map.version}{pending}\n")
    rows = ((f"{f:.1f}", f"{c:.1f}", track_map.position(c)) for f, c in ties)
    print_table(("fibre m", "chainage m", ""), rows, "No ties: positions are distances along the fibre.")
    print()
    splices = ((f"{at_m:.1f}", f"{added_m:+g}") for at_m, added_m in track_map.splices)
    print_table(("splice at fibre m", "added m"), splices, "No splices since the ties were measured.")
    print()
    made = ((version, to_the_minute(at, site.timezone), source) for version, source, at in versions)
    return print_table(("version", f"made ({site.timezone})", "from"), made, "No versions.")


@app.command
def update(*, config: Config = DEFAULT_CONFIG) -> None:
    """Take in an edited tie table, or changed `kilometres`, now. The daemon does the same when it starts."""
    site = load_site(config)
    with Store(site.state_dir) as store:
        print(f"Track map {follow_site(store, site).current.version} is in use.")
        send_queued(site, store)


@app.command
def accept(*, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = "", json: Json = False) -> None:
    """Correct the map for the open splice case, and close that case. The daemon may be running."""
    site = load_site(config)
    with site_store(site) as store:
        accepted = CaseActions(site, store, who(by)).accept_splice(note)
        case, track_map, since = accepted.case, accepted.track_map, accepted.since
        if json:
            print_json(
                [{"version": track_map.version, "since": rfc3339(since), "case": case.as_json(site.terms)}]
            )
        else:
            print(
                f"Map {track_map.version}: {case.detail['added_m']:+g} m of fibre at"
                f" {site.terms.position(case)} since"
                f" {with_zone(since, site.timezone)}. Case {case.id} is closed."
            )
        send_queued(site, store)


def write_ties(path: Path, ties: Iterable[tuple[float, float]], posts: Posts) -> None:
    """Write ties as a CSV file that the `track_map` setting can read.

    A line with long or short kilometres gets positions, which stay true if that list is edited.
    """

    def written(chainage_m: float) -> str:
        km, past_m = posts.split(round(chainage_m, 3))
        return f"K{km}+{past_m:07.3f}" if posts.lengths_m and km >= 0 else f"{chainage_m:.3f}"

    rows = "".join(f"{fibre_m:.3f},{written(chainage_m)}\n" for fibre_m, chainage_m in ties)
    path.write_text(f"fibre_m,chainage_m\n{rows}", encoding="utf-8")
