"""`slabwatch export`: writes stored scans to a scans file."""

from math import inf
from pathlib import Path

from slabwatch.commands.options import DEFAULT_CONFIG, Config, Json, typed_span
from slabwatch.commands.output import print_json
from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import parse_chainage
from slabwatch.reporting.scans_export import export_scans
from slabwatch.site.config import load_site
from slabwatch.store.site_store import site_store
from slabwatch.wording import counted

_LEFT_OUT = "they differ from the newest train in their bands, or in being simulated"


def export(
    file: Path,
    *,
    config: Config = DEFAULT_CONFIG,
    since: str | None = None,
    until: str | None = None,
    from_: str | None = None,
    to: str | None = None,
    json: Json = False,
) -> None:
    """Write the stored scans as a scans file, which `replay` and NumPy read. The daemon may be running.

    Args:
        file: A new .npz file.
        since: From this local date or time.
        until: Up to this time, or to the end of this date.
        from_: From this chainage, in metres or as K123+456.
        to: Up to this chainage.
    """
    if file.suffix != ".npz" or file.exists() or not file.parent.is_dir():
        raise SlabwatchError(f"{file}: name a new file that ends in .npz, in a folder that exists")
    site = load_site(config)
    span = typed_span(since, until, site.timezone)
    from_m, to_m = sorted(
        (parse_chainage(from_, site.posts) if from_ else -inf, parse_chainage(to, site.posts) if to else inf)
    )
    with site_store(site, read_only=True) as store:
        done = export_scans(store, file, span, (from_m, to_m))
    if json:
        return print_json(
            [{"trains": done.trains, "points": done.points, "bands": done.bands, "left_out": done.left_out}]
        )
    others = f" {counted(done.left_out, 'train was', 'trains were')} left out: {_LEFT_OUT}."
    shape = " × ".join(map(counted, (done.trains, done.points, done.bands), ("train", "point", "band")))
    return print(f"Wrote {shape} to {file}.{others if done.left_out else ''}")
