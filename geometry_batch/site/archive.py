"""Stores a site's geometry data: a reference run for each track, its inspections and its arches."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geometry_batch.alignment.agreement import agreement
from geometry_batch.alignment.align import Alignment, DifferentTrackError, align
from geometry_batch.detection.detect import SAME_ARCH_M, ArchFindings, change_of
from geometry_batch.runs import GeometryRun
from geometry_batch.signals import samples
from geometry_batch.site import arch_cases
from geometry_batch.site.references import delete_unused, load_reference, save_reference, with_other_posts
from geometry_batch.site.track_names import TrackNames, track_names
from slabwatch.arrays import F32, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.position.mileage import by_posts, continuous
from slabwatch.site.config import Site
from slabwatch.site.knowledge import Knowledge
from slabwatch.store.arches import (
    GONE_MM,
    LEVELS_REACH_M,
    ArchMeasurement,
    KnownArch,
    add_arch,
    add_measurement,
    arches,
    close_repaired,
)
from slabwatch.store.database import Store
from slabwatch.store.facts import LAST_GEOMETRY_JOB, LastGeometryJob
from slabwatch.store.inspections import (
    Inspection,
    InspectionResult,
    StoredUnassessedStretch,
    Track,
    add_inspection,
    inspections,
    save_track,
    tracks,
)
from slabwatch.times import to_the_day


class Dating(NamedTuple):
    """The date of an inspection."""

    time: float
    """In Unix seconds."""
    day: str
    """As people read it, such as 2026-07-15."""
    known: bool = True
    """False if the date is only the file's modification time, which may be the time of a copy."""


def digest(run: GeometryRun) -> str:
    """Return a hash of the run's measurements, which does not depend on its file's name or layout."""
    rounded = np.round(run.chainage_m, 3), np.nan_to_num(np.round(run.level_mm, 3), nan=1e3) + 0.0
    return hashlib.sha256(b"".join(each.tobytes() for each in rounded)).hexdigest()[:16]


class Archive:
    """A site's references, inspections and arches.

    Hold the state folder's `geometry` lock while using an archive, so that no other process replaces a
    reference while it is in use.
    """

    def __init__(self, site: Site, store: Store) -> None:
        self._site, self._store, self._folder = site, store, site.state_dir / "geometry"

    @property
    def names(self) -> TrackNames:
        return track_names(self._site, self._store)

    def compare(
        self, run: GeometryRun, name: str | None, method: str = "continuous"
    ) -> tuple[Track, Alignment]:
        """Align a run with the reference of the named track, or of the track that it matches best."""
        name = name and self.names.existing(name)
        possible = self.names.candidates(run, name)
        if not (candidates := [track for track in tracks(self._store) if track.name in possible]):
            which = f"{run.name} is of track {run.route.track}, which" if self.names.stored else "this site"
            raise DifferentTrackError(
                f"{which} has no reference; give one with `slabwatch geometry reference FILE`"
            )
        matches = []
        for track in candidates:
            try:
                matches.append((track, align(load_reference(self._folder, track), run, method)))
            except DifferentTrackError as error:
                refusal = error
        if not matches:
            raise refusal
        return max(matches, key=lambda match: np.isfinite(match[1].place).sum())

    def set_reference(self, run: GeometryRun, name: str | None) -> Track:
        """Make the run a track's reference.

        The track's known arches move to the new run's chainage. Growth that the new reference already
        contains is added to later measurements, so that changing the reference does not hide an arch.
        """
        names, between = self.names, None
        name = name and names.typed(name)
        unused = name or names.for_new_track(run)
        if names.candidates(run, name):
            try:
                old, between = self.compare(run, name)
            except DifferentTrackError as error:
                if unused is None or arches(self._store, unused):
                    raise SlabwatchError(
                        f"{error}; for another track, give a new name with --track"
                    ) from error
            else:
                unused = old.name
        if unused is None:
            raise SlabwatchError(f"{run.name} is of no track that the site knows; name it with --track")
        track = Track(unused, digest(run), run.name)
        save_reference(self._folder, track, run)
        change = change_of(between) if between else None
        with self._store.transaction():
            save_track(self._store, track)
            if between and change and (moving := arches(self._store, track.name)):
                at = _nearest_samples(between, moving)
                offsets_m = between.offset_at(at)
                for arch, offset_m, growth_mm in zip(moving, offsets_m, change.growth_at(at), strict=True):
                    arch.carried_mm += float(np.nan_to_num(growth_mm))
                    arch_cases.move(self._site, self._store, arch, arch.chainage_m + float(offset_m))
        delete_unused(self._folder, tracks(self._store))
        return track

    def renumber(self) -> None:
        """Carry each reference and its arches over to any change of the long and short kilometres."""
        posts = self._site.posts
        for track in with_other_posts(self._folder, tracks(self._store), posts):
            run = load_reference(self._folder, track)
            chainage_m = continuous(by_posts(run.chainage_m, run.posts), posts, is_by_posts=True)
            self.set_reference(replace(run.renumbered(chainage_m), posts=posts), track.name)

    def track_of(self, reference: GeometryRun, name: str | None) -> tuple[Track, Alignment | None]:
        """Return the track that a reference belongs to, and its alignment with that track's stored reference.

        The alignment is None if the given reference is the stored one. If no track matches, a new track is
        made with this reference.
        """
        known, given, name = tracks(self._store), digest(reference), name and self.names.typed(name)
        for track in known:
            if track.reference == given and name in (None, track.name):
                return track, None
        if name in [track.name for track in known]:
            return self.compare(reference, name)
        if name is None and known:
            with suppress(DifferentTrackError):
                return self.compare(reference, None)
            name = self.names.for_new_track(reference)
            if not (name or self._site.tracks.usual):
                name = f"{Path(reference.name).stem}-{given[:4]}"
        return self.set_reference(reference, name), None

    def date_of(self, run: GeometryRun, sources: Sequence[Path]) -> Dating:
        """Return the run's date: the one already stored for it, or else its own, or else its file's."""
        given = digest(run)
        kept = [
            Dating(each.time, each.result.day, each.result.dated)
            for each in inspections(self._store)
            if each.digest == given
        ]
        if kept and (kept[0].known or not run.days):
            return kept[0]
        if len(run.days) > 1:
            cause = "its date may be day or month first; put 2026-03-25 in its name"
            raise SlabwatchError(f"{run.name}: {cause}")
        when = min(run.days) if run.days else max(path.stat().st_mtime for path in sources) // 1
        return Dating(when, to_the_day(when, self._site.timezone), known=bool(run.days))

    def keep(
        self,
        track: Track,
        findings: ArchFindings,
        date: Dating,
        knowledge: Knowledge,
        via: Alignment | None = None,
        *,
        hold_new_cases: bool = False,
    ) -> None:
        """Store an inspection and its arches, and update their cases.

        If the inspection was compared with a reference other than the track's stored one, `via` is the
        alignment of the two references. With `hold_new_cases`, no case is raised until
        `arch_cases.raise_held` is called.
        """
        store, run = self._store, findings.alignment.inspection
        result = _result(findings, via, date, track)
        with store.transaction():
            close_repaired(store, knowledge, max(time.time(), date.time), self._site)
            number = add_inspection(store, track.name, digest(run), run.name, date.time, result)
            kept = {each.id: each for each in inspections(store, track.name)}
            for arch, measurement, levels_mm in self._readings(kept[number], findings, via):
                add_measurement(store, arch, number, measurement, levels_mm)
                arch_cases.add_later_measurements(store, arch, track, kept.values())
                if not hold_new_cases or arch_cases.has_open_case(store, arch):
                    arch_cases.follow(self._site, store, arch, findings.model_version, knowledge)
            LAST_GEOMETRY_JOB.write(store, LastGeometryJob(time.time()))

    def _readings(
        self, inspection: Inspection, findings: ArchFindings, via: Alignment | None
    ) -> Iterator[tuple[KnownArch, ArchMeasurement, F32 | None]]:
        """Yield a measurement of each arch that the inspection found, with the levels around it, and then of
        each known arch on the track that it covered.
        """
        unseen, date = arches(self._store, inspection.track), inspection.time
        places_m = _placed([found.chainage_m for found in findings.arches], via)
        for found, at_m in zip(findings.arches, places_m, strict=True):
            near = [index for index, arch in enumerate(unseen) if abs(arch.chainage_m - at_m) <= SAME_ARCH_M]
            arch = unseen.pop(near[0]) if near else add_arch(self._store, inspection.track, at_m)
            growth_mm = round(arch.carried_mm + found.growth_mm, 2)
            measurement = ArchMeasurement(date, growth_mm, round(found.amplitude_mm, 2), found.wavelength_m)
            yield arch, measurement, findings.alignment.levels_around(found.sample, samples(LEVELS_REACH_M))
        unseen = [arch for arch in unseen if inspection.assessed(arch.chainage_m)]
        if inspection.result.risen_mm is None or not unseen:
            return
        growths_mm = findings.change.growth_at(_nearest_samples(findings.alignment, unseen)).tolist()
        for arch, growth_mm in zip(unseen, growths_mm, strict=True):
            if np.isfinite(growth_mm):
                yield (
                    arch,
                    ArchMeasurement(date, round(arch.carried_mm + growth_mm, 2), gone_mm=_gone_mm(findings)),
                    None,
                )


def _placed(chainage_m: Sequence[float], via: Alignment | None) -> list[float]:
    """Convert chainages to those of the track's stored reference."""
    places_m = np.array(chainage_m, np.float64)
    return list((via.carried(places_m) if via else places_m).round(2).tolist())


def _result(findings: ArchFindings, via: Alignment | None, date: Dating, track: Track) -> InspectionResult:
    alignment, stretches = findings.alignment, findings.unassessed
    from_m, to_m = _placed([alignment.chainage_m.min(), alignment.chainage_m.max()], via)
    starts_m, ends_m = _placed([s.from_m for s in stretches], via), _placed([s.to_m for s in stretches], via)
    # Against another reference, or on an unknown day, an arch that is not seen need not have gone.
    shows_absence = via is None and date.known
    return InspectionResult(
        from_m=from_m,
        to_m=to_m,
        compared_m=round(findings.compared_m),
        arches=len(findings.arches),
        agreement=[vars(rail) for rail in agreement(alignment)],
        reference=alignment.reference.name,
        model_version=findings.model_version,
        unassessed=tuple(
            StoredUnassessedStretch(start_m, end_m, stretch.rail, stretch.reason)
            for stretch, start_m, end_m in zip(stretches, starts_m, ends_m, strict=True)
        ),
        day=date.day,
        dated=date.known,
        risen_mm=_risen_mm(findings) if shows_absence else None,
        reference_digest=track.reference if shows_absence else None,
    )


def _gone_mm(findings: ArchFindings) -> float:
    """Return the growth under which an undetected arch has gone. A chord's noise has an arch's own shape."""
    return 2 * GONE_MM if findings.change.notes.has_chord else GONE_MM


def _risen_mm(findings: ArchFindings) -> dict[str, float]:
    at = np.arange(0, len(findings.alignment.place), samples(1))
    at = at[findings.change.growth_at(at) >= _gone_mm(findings)]
    risen = zip(
        findings.alignment.chainage_m[at].tolist(), findings.change.growth_at(at).tolist(), strict=True
    )
    return {str(round(chainage_m)): round(growth_mm, 2) for chainage_m, growth_mm in risen}


def _nearest_samples(alignment: Alignment, known: Sequence[KnownArch]) -> Ints:
    place = alignment.reference.place_at(np.array([arch.chainage_m for arch in known], np.float64))
    return place.astype(np.int64)
