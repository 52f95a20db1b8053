"""Carries what is stored over to the site's long and short kilometres, when site.yaml changes them.

The stored track map holds the posts by which all stored chainages were read. When the posts change, whatever
people gave as a position keeps its written form, such as K1028+100, and gets a new chainage.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from slabwatch.errors import SlabwatchError
from slabwatch.position.chainage import Posts
from slabwatch.position.track_map import ImpossibleTieError, TrackMap
from slabwatch.site.config import Site
from slabwatch.store.cases import Change, announce, cases, find_case, save_case
from slabwatch.store.database import Store
from slabwatch.store.facts import TIE_TABLE, TieTable
from slabwatch.store.locks import monitor_running
from slabwatch.store.maps import Maps, correct_map, edited_tie_table, follow_file, read_maps
from slabwatch.store.planned_work import move_work, works

CAUSE = "`kilometres` in site.yaml"


def follow_site(store: Store, site: Site) -> Maps:
    """Take in any change of the site's kilometres or of its tie table, and return the maps."""
    follow_kilometres(store, site)
    return follow_file(store, site)


def follow_kilometres(store: Store, site: Site) -> None:
    """Take in any change of the site's kilometres, or refuse if a daemon is still using the old ones."""
    if read_maps(store).current.posts != site.posts:
        if monitor_running(site.state_dir):
            raise SlabwatchError("`kilometres` has changed in site.yaml since the daemon started; restart it")
        renumber(store, site)


def pending_map(store: Store, site: Site) -> TrackMap | None:
    """Return the map that `follow_site` would store, or None if the stored map is up to date."""
    if read_maps(store).current.posts != site.posts:
        return _renumbered_map(store, site)
    return edited_tie_table(store, site)


def renumber(store: Store, site: Site) -> None:
    """Take in a change of the site's kilometres, if there is one. No other process may be the monitor."""
    from slabwatch.tables.ties import read_track_map

    with store.transaction():
        old = read_maps(store).current
        if old.posts == site.posts:
            return
        new = _renumbered_map(store, site)
        for work in works(store) if old.mapped else ():
            move_work(
                store, work.id, *(old.posts.carried_to(new.posts, end) for end in (work.from_m, work.to_m))
            )
        if site.track_map:
            TIE_TABLE.write(
                store, TieTable(read_track_map(site.track_map, site.posts, site.encoding).version)
            )
        moved = _carry_arch_cases(store, old.posts, new.posts)
        correct_map(store, new, site.track_map.name if site.track_map and not old.mapped else CAUSE, site)
        for name in moved:
            change = Change(name, time.time(), "moved", None, f"To a new chainage_m, by {CAUSE}.")
            announce(store, find_case(store, name), change, site.redis is not None, site.terms)


def _carry_arch_cases(store: Store, old: Posts, new: Posts) -> list[str]:
    """Keep the position of each arch's case, and return the ids of the open ones whose chainage changes.

    The arches themselves move with their reference run, when a geometry command next opens the archive.
    """
    moved = []
    for case in cases(store):
        if case.origin == "geometry" and case.chainage_m is not None:
            shift_m = round(old.carried_to(new, case.chainage_m) - case.chainage_m, 3)
            case.from_m, case.to_m = (end_m + shift_m for end_m in case.stretch)
            case.chainage_m += shift_m
            save_case(store, case)
            moved += [case.id] if shift_m and case.is_open else []
    return moved


def _renumbered_map(store: Store, site: Site) -> TrackMap:
    from slabwatch.tables.ledger import read_ledger
    from slabwatch.tables.ties import read_track_map

    old = read_maps(store).current
    if old.mapped and (ledger := site.ledger):

        def places(posts: Posts) -> list[float]:
            by_posts = site.model_copy(update={"kilometres": dict(posts.lengths_m)})
            return [end for entry in read_ledger(ledger, by_posts, lambda _: None) for end in entry.stretch]

        _refuse_plain_metres(ledger, places, old.posts, site.posts)
    if path := site.track_map:
        table = read_track_map(path, site.posts, site.encoding)
        try:
            before = read_track_map(path, old.posts, site.encoding)
        except SlabwatchError:
            return table  # it has been edited to suit the new posts
        if TIE_TABLE.read(store) != TieTable(before.version):
            return table
        chainages = {each.posts: [chainage_m for _, chainage_m in each.ties] for each in (before, table)}
        _refuse_plain_metres(path, chainages.__getitem__, old.posts, site.posts)
    ties = tuple((fibre_m, old.posts.carried_to(site.posts, chainage_m)) for fibre_m, chainage_m in old.ties)
    try:
        return replace(old, ties=ties, posts=site.posts)
    except ImpossibleTieError as error:
        raise SlabwatchError(f"{CAUSE} does not fit the track map: {error}") from None


def _refuse_plain_metres(path: Path, read: Callable[[Posts], list[float]], old: Posts, new: Posts) -> None:
    """Refuse a table whose plain numbers of metres would silently come to mean other places."""
    before, after = [], read(new)
    with suppress(SlabwatchError):  # a table that the old posts cannot read was written for the new ones
        before = read(old)
    for was_m, is_m in zip(before, after, strict=False):
        if not np.isclose(old.carried_to(new, was_m), is_m, rtol=0, atol=0.01):
            km, past_m = old.split(was_m)
            raise SlabwatchError(
                f"{path}: with the new `kilometres`, the plain number {was_m:.10g} would no longer be"
                f" K{km}+{past_m:03.0f}; write the table's positions in that form"
            )
