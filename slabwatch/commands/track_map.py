"""`slabwatch map`: the track map and its splices."""

from collections.abc import Iterable
from pathlib import Path

from cyclopts import App

from slabwatch.cases.actions import CaseActions
from slabwatch.commands.options import DEFAULT_CONFIG, By, Config, Json, Note, who
from slabwatch.commands.output import print_json, print_table, send_queued
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import format_position
from slabwatch.position.slack_loops import todays_ties
from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from slabwatch.store.maps import edited_tie_table, map_versions, read_maps
from slabwatch.times import rfc3339, to_the_minute

app = App(name="map", help="Show the track map, or accept a splice.")


@app.command
def show(*, config: Config = DEFAULT_CONFIG, out: Path | None = None, json: Json = False) -> None:
    """Show the track map: its splices, its versions, and its ties as the splices have moved them.

    Args:
        out: Write the ties to this CSV file, in the form that `track_map` reads.
    """
    site = load_site(config)
    with Store(site.state_dir, read_only=True) as store:
        edited, versions = edited_tie_table(store, site.track_map), map_versions(store)
        track_map = edited or read_maps(store).current
    if edited and site.track_map:
        versions.append((edited.version, site.track_map.name, site.track_map.stat().st_mtime))
    ties = [(round(fibre_m, 3), round(chainage_m, 3)) for fibre_m, chainage_m in todays_ties(track_map)]
    if out and not ties:
        raise SlabwatchError("this site has no track map to write; `slabwatch calibrate` makes one")
    if out:
        write_ties(out, ties)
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
    pending = " (from the tie table; the daemon or the next replay will take it in)" if edited else ""
    print(f"Track map {track_map.version}{pending}\n")
    rows = ((f"{f:.1f}", f"{c:.1f}", format_position(c, True)) for f, c in ties)
    print_table(("fibre m", "chainage m", ""), rows, "No ties: positions are distances along the fibre.")
    print()
    splices = ((f"{at_m:.1f}", f"{added_m:+g}") for at_m, added_m in track_map.splices)
    print_table(("splice at fibre m", "added m"), splices, "No splices since the ties were measured.")
    print()
    made = ((version, to_the_minute(at), source) for version, source, at in versions)
    return print_table(("version", "made (UTC)", "from"), made, "No versions.")


@app.command
def accept(*, config: Config = DEFAULT_CONFIG, by: By = None, note: Note = "", json: Json = False) -> None:
    """Correct the map for the open splice case, and close that case. The daemon may be running."""
    site = load_site(config)
    with Store(site.state_dir) as store:
        accepted = CaseActions(site, store, who(by)).accept_splice(note)
        case, track_map, since = accepted.case, accepted.track_map, accepted.since
        if json:
            print_json([{"version": track_map.version, "since": rfc3339(since), "case": case.as_json()}])
        else:
            print(
                f"Map {track_map.version}: {case.detail['added_m']:+g} m of fibre at {case.position} since"
                f" {to_the_minute(since)} UTC. Case {case.id} is closed."
            )
        send_queued(site, store)


def write_ties(path: Path, ties: Iterable[tuple[float, float]]) -> None:
    """Write ties as a CSV file that the `track_map` setting can read."""
    path.write_text("fibre_m,chainage_m\n" + "".join(f"{f:.3f},{c:.3f}\n" for f, c in ties), encoding="utf-8")
