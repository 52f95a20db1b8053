"""Decides which of a site's tracks a name, or the lines above a run's header, can mean."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.site.tracks import Tracks, fold_track
from slabwatch.store.database import Store
from slabwatch.store.inspections import tracks
from slabwatch.tables.run_notes import SIDES

if TYPE_CHECKING:
    from geometry_batch.runs import GeometryRun

FIRST_TRACK = "main"
"""The name of a site's first track, if nothing says which track it is."""


class TrackNames:
    """The tracks that site.yaml names, and those that already have a reference."""

    def __init__(self, configured: Tracks, stored: Sequence[str]) -> None:
        self._configured, self.stored = configured, stored

    def typed(self, text: str) -> str:
        """Return the track that a person's text means. If site.yaml names the tracks, refuse any other."""
        if name := self._known(text):
            return name
        if self._configured.usual:
            raise SlabwatchError(
                f"unknown track {text!r}; site.yaml names {', '.join(self._configured.usual)}"
            )
        if not (text.strip() and text.isprintable()):
            raise SlabwatchError(f"{text!r} cannot be a track's name")
        return text

    def existing(self, text: str) -> str:
        """Return the track with a reference that a person's text means, or refuse the text."""
        if (name := self._known(text)) not in self.stored:
            raise SlabwatchError(
                f"track {text!r} has no reference; `slabwatch geometry reference` lists them"
            )
        return str(name)

    def without(self, name: str) -> "TrackNames":
        """Return the names as they would be if one track had no reference."""
        return TrackNames(self._configured, [each for each in self.stored if each != name])

    def candidates(self, run: "GeometryRun", name: str | None) -> list[str]:
        """Return the tracks with a reference that the run may be of: the named one, or else each that the
        run's header does not rule out.
        """
        if name and self._rules_out(run, name):
            raise SlabwatchError(
                f"{run.name} is of track {run.route.track} by the lines above its header, and not of {name};"
                " if those lines are wrong, give --ignore-route"
            )
        return [each for each in self.stored if name in (None, each) and not self._rules_out(run, each)]

    def for_new_track(self, run: "GeometryRun") -> str | None:
        """Return a name for a track with this reference, or None if nothing gives an unused one."""
        if self._configured.is_single:
            name = self._configured.name(None)
        elif self._configured.usual:
            name = self._configured.own_name(run.route.track) or ("" if self.stored else FIRST_TRACK)
        else:
            name = run.route.side if self.stored else FIRST_TRACK
        return name if name and self._known(name) not in self.stored else None

    def _known(self, text: str) -> str | None:
        same = (name for name in self.stored if fold_track(name) == fold_track(text))
        return text if text in self.stored else next(same, self._configured.own_name(text))

    def _rules_out(self, run: "GeometryRun", name: str) -> bool:
        """Whether the run's header and the name are both understood, and mean different tracks."""
        written, named = fold_track(run.route.track), fold_track(name)
        kinds = (SIDES, [*map(fold_track, self._configured.usual)])
        return written != named and any(written in names and named in names for names in kinds)


def track_names(site: Site, store: Store) -> TrackNames:
    """Return the names of the tracks in site.yaml, together with those that have a stored reference."""
    return TrackNames(site.tracks, [track.name for track in tracks(store)])
