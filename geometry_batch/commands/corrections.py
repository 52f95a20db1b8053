"""The commands that take back an inspection, and remove or rename a track."""

from geometry_batch.commands.options import TrackName, ledger_of, locked_store
from slabwatch.cases.case import Case
from slabwatch.commands.options import DEFAULT_CONFIG, By, Config, who
from slabwatch.commands.output import plain
from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site, load_site
from slabwatch.store.inspections import inspections


def withdraw(
    inspection: str, /, *, config: Config = DEFAULT_CONFIG, track: TrackName = None, by: By = None
) -> None:
    """Delete an inspection that was stored by mistake, and dismiss the cases that rest on it alone.

    Args:
        inspection: Its id, date or file name, as `geometry inspections` lists them.
    """
    from geometry_batch.site import corrections
    from geometry_batch.site.track_names import track_names

    site = load_site(config)
    with locked_store(site) as store:
        name = track_names(site, store).existing(track) if track else None
        found = corrections.find_inspection(inspections(store, name), inspection)
        abandoned = corrections.withdraw(site, store, found, ledger_of(site), who(by))
    _tell(site, f"Withdrew {found.source} from track {found.track}.", abandoned)


def remove_track(track: str, /, *, config: Config = DEFAULT_CONFIG, by: By = None) -> None:
    """Delete a track's reference, inspections and arches, and dismiss its arches' cases.

    Args:
        track: The track, as `geometry reference` lists it.
    """
    from geometry_batch.site import corrections
    from geometry_batch.site.track_names import track_names

    site = load_site(config)
    with locked_store(site) as store:
        name = track_names(site, store).existing(track)
        abandoned = corrections.remove_track(site, store, name, who(by))
    _tell(site, f"Removed track {name}.", abandoned)


def rename_track(track: str, name: str, /, *, config: Config = DEFAULT_CONFIG, by: By = None) -> None:
    """Give a track another name, in its inspections, arches and cases too.

    Args:
        track: The track, as `geometry reference` lists it.
        name: The new name. If site.yaml names the tracks, it must be one of those.
    """
    from geometry_batch.site import corrections
    from geometry_batch.site.track_names import track_names

    site = load_site(config)
    with locked_store(site) as store:
        names = track_names(site, store)
        old = names.existing(track)
        others = names.without(old)
        if (new := others.typed(name)) in others.stored:
            raise SlabwatchError(f"there is already a track {new}; remove or rename that one first")
        corrections.rename_track(site, store, old, new, who(by))
    print(plain(f"Track {old} is now called {new}."))


def _tell(site: Site, done: str, abandoned: list[Case]) -> None:
    print(plain(f"{done} Cases dismissed: {sum(not case.is_open for case in abandoned)}."))
    for case in abandoned:
        if case.is_open:
            where = site.terms.position(case)
            print(plain(f"Case {case.id} at {where} stays open, because a person confirmed it."))
