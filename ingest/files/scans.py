"""Reads scans files (`.npz`), which hold one amplitude for each train and each point along the track."""

import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.files.npy import DAMAGE, open_array
from ingest.rows import PIECE_BYTES
from slabwatch.arrays import F32, F64, Bools, Ints
from slabwatch.errors import SlabwatchError
from slabwatch.observations.passage import Passage, passage_id
from slabwatch.observations.scan import MARGIN_M, MAX_BANDS, Scan, scans_file_chainage, section_channels
from slabwatch.position.chainage import EVEN_POSTS, SECTION_M, Posts
from slabwatch.position.mileage import continuous
from slabwatch.site.config import MAX_CHANNELS
from slabwatch.store.maps import Maps
from slabwatch.times import LATEST_S

MAX_AMPLITUDE_BYTES = 64 << 30
"""The amplitudes may unpack to at most this size, because they are unpacked onto the site's disk."""
MAX_AXIS_BYTES = 64 << 20
"""Each array other than the amplitudes may unpack to at most this size, because it is held in memory
whole.
"""
MAX_EXPANSION = 200
"""Amplitudes may unpack to at most this many times the file's size, so a small file cannot fill the disk."""
ALWAYS_ALLOWED_BYTES = 1 << 30
"""Amplitudes that unpack to no more than this size are accepted, however well they were compressed."""
MAX_SPAN_M = 2e6
"""Points that span more than this many metres are refused, as their chainage must be in a smaller unit."""
MAX_CHAINAGE_M = 1e8
"""A chainage beyond this many metres is refused, as it must be in a smaller unit."""
MIN_SPACING_M = 0.01
"""Points closer than this many metres on average are refused, as their chainage must be in kilometres."""
MAX_SPEED_KMH = 1000
"""A speed above this many km/h is refused, as it must be in another unit or mark a missing value."""
FALLING_SHARE = 0.9
"""If chainage falls at over this share of the steps between a file's points, chainage is taken to fall with
distance from the interrogator.
"""
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, KeyError, MemoryError, RuntimeError)
"""The exceptions that unpacking a damaged or encrypted archive can raise."""
MAX_NEGATIVE_SHARE = 0.1
"""Up to this share of amplitudes may be negative, to mark missing points. A file with more negative values is
refused, as it must hold dB or waveforms instead of amplitudes.
"""


@dataclass(frozen=True)
class ScansFile:
    """A scans file of which everything but the amplitudes has been read and checked."""

    path: Path
    points: Ints
    """The indices of the file's points, in order outward along the fibre."""
    chainage_m: F64
    """The chainage of each point, in the order of `points`."""
    time: F64
    """The Unix time of each train."""
    direction: Ints
    """The direction of each train: +1 towards increasing chainage, and else −1."""
    speed_kmh: F64
    """The speed of each train, or NaN where the file gives none."""
    simulated: bool
    pruned: Bools
    """Whether each train had lost some of its sections to pruning before it was exported."""

    def trains(self, maps: Maps, scratch: Path) -> Iterator[tuple[list[Scan], Passage]]:
        """Yield each train's scans and passage, in time order.

        The amplitudes are unpacked into the folder `scratch`, so that they can be read a few trains at a
        time.
        """
        with tempfile.TemporaryDirectory(dir=scratch, prefix="replay-") as folder:
            unpacked = Path(folder) / "amplitude.npy"
            with (
                _archive(self.path) as archive,
                archive.open("amplitude.npy") as member,
                unpacked.open("wb") as file,
            ):
                shutil.copyfileobj(member, file, 1 << 20)
            name = f"{self.path}: amplitude"
            rising = np.argsort(self.chainage_m, kind="stable")
            order = np.argsort(self.time, kind="stable")
            points, filed_m = self.points[rising], self.chainage_m[rising]
            sections = {each: section_channels(scans_file_chainage(each, filed_m)) for each in maps.maps}
            step = max(1, PIECE_BYTES // (64 * len(points)))
            for first in range(0, len(order), step):
                trains = order[first : first + step]
                amplitude = np.atleast_3d(open_array(unpacked, name)[trains])
                if np.count_nonzero(amplitude < 0) > MAX_NEGATIVE_SHARE * amplitude.size:
                    raise SlabwatchError(f"{name} has negative values; it must be linear, not in dB")
                with np.errstate(divide="ignore", invalid="ignore"):
                    exact = np.promote_types(amplitude.dtype, np.float32)
                    levels_db = (20 * np.log10(amplitude, dtype=exact)).astype(np.float32)
                levels_db[np.isinf(levels_db)] = np.nan
                for train, level_db in zip(trains, levels_db, strict=True):
                    time, direction = float(self.time[train]), int(self.direction[train])
                    track_map, by_band = maps.at(time), np.take(level_db.T, points, axis=1)
                    from_m, to_m = filed_m[[0, -1]][::direction].tolist()
                    speed_kmh = None if np.isnan(self.speed_kmh[train]) else float(self.speed_kmh[train])
                    train_id = passage_id(time, direction, from_m)
                    scans = [
                        Scan(
                            passage_id=train_id,
                            section=section,
                            time=time,
                            direction=direction,
                            level_db=by_band[:, at],
                            axis_m=filed_m[at],
                            by_fibre=False,
                            track_map=track_map,
                            simulated=self.simulated,
                            speed_kmh=speed_kmh,
                            train_pruned=bool(self.pruned[train]),
                        )
                        for section, at in sections[track_map].items()
                        if not (self.pruned[train] and _is_absent(section, filed_m[at], by_band[:, at]))
                    ]
                    passage = Passage(
                        id=train_id,
                        start=time,
                        end=time,
                        direction=direction,
                        speed_kmh=speed_kmh and round(speed_kmh, 1),
                        length_m=None,
                        from_m=from_m,
                        to_m=to_m,
                        partial=False,
                        mapped=track_map.mapped,
                        map_version=track_map.version,
                    )
                    yield scans, passage


def _is_absent(section: int, chainage_m: F64, level_db: F32) -> bool:
    """Whether a section has no levels, apart from those that its neighbours' scans reach into it."""
    own = np.abs(chainage_m - (section + 0.5) * SECTION_M) < SECTION_M / 2 - 1.1 * MARGIN_M
    return bool(own.any() and np.isnan(level_db[:, own]).all())


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except OSError as error:
            raise SlabwatchError(f"{path}: cannot be unpacked ({error})") from error
        except (*DAMAGE, *ZIP_DAMAGE) as error:
            raise SlabwatchError(f"{path}: not a whole .npz file of numbers ({error})") from error


def open_scans_file(path: Path, posts: Posts = EVEN_POSTS) -> ScansFile:
    """Read and check everything in a scans file but its amplitudes, so that a bad file is refused early."""
    arrays, shape = _small_arrays(path)
    if len(shape) not in (2, 3) or 0 in shape or shape[1] > MAX_CHANNELS or max((1, *shape[2:])) > MAX_BANDS:
        raise SlabwatchError(
            f"{path}: amplitude's shape is {shape}; expected trains × points (up to {MAX_CHANNELS}),"
            f" or trains × points × bands (up to {MAX_BANDS})"
        )
    if shape[0] != shape[1] and shape[:2] == (arrays["chainage_m"].size, arrays["time"].size):
        raise SlabwatchError(f"{path}: amplitude is points × trains; save it transposed")
    if arrays["time"].dtype.kind == "M":
        arrays["time"] = (arrays["time"] - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    chainage_m = _axis(f"{path}: chainage_m", arrays["chainage_m"], shape[1], "point")
    time = _axis(f"{path}: time", arrays["time"], shape[0], "train")
    direction = _axis(f"{path}: direction", arrays.get("direction", np.ones(shape[0])), shape[0], "train")
    if (np.abs(direction) != 1).any():
        raise SlabwatchError(f"{path}: direction must be +1 or -1")
    speeds = arrays.get("speed_kmh", np.full(shape[0], np.nan))
    speed_kmh = _numbers(f"{path}: speed_kmh", speeds, shape[0], "train")
    if (impossible := (speed_kmh <= 0) | (speed_kmh > MAX_SPEED_KMH)).any():
        raise SlabwatchError(
            f"{path}: speed_kmh of train {impossible.argmax()} is {speed_kmh[impossible.argmax()]:g};"
            f" expected km/h above 0 and up to {MAX_SPEED_KMH}, or NaN if the speed is not known"
        )
    if np.abs(time).max() > LATEST_S:
        raise SlabwatchError(f"{path}: time must be in Unix seconds, not milliseconds or finer")
    too_long = np.ptp(chainage_m) > MAX_SPAN_M or np.abs(chainage_m).max() > MAX_CHAINAGE_M
    if too_long or (len(chainage_m) > 50 and np.ptp(chainage_m) < MIN_SPACING_M * len(chainage_m)):
        raise SlabwatchError(f"{path}: chainage_m must be in metres")
    seen: dict[tuple[float, float], int] = {}
    for index, train in enumerate(zip(time.round(3).tolist(), direction.tolist(), strict=True)):
        if seen.setdefault(train, index) != index:
            raise SlabwatchError(f"{path}: trains {seen[train]} and {index} have the same time and direction")
    chainage_m = continuous(chainage_m, posts, is_by_posts=False)
    points = np.argsort(chainage_m, kind="stable")
    steps_m = np.diff(chainage_m)
    if np.count_nonzero(steps_m < 0) > FALLING_SHARE * np.count_nonzero(steps_m):
        points = points[::-1]
    simulated = bool(np.any(arrays.get("simulated", False)))
    marks = arrays.get("pruned", np.zeros(shape[0]))
    pruned = _axis(f"{path}: pruned", marks * 1 if marks.dtype == bool else marks, shape[0], "train") != 0
    return ScansFile(
        path, points, chainage_m[points], time, direction.astype(np.int64), speed_kmh, simulated, pruned
    )


def concurrent(files: Iterable[ScansFile]) -> list[list[ScansFile]]:
    """Return the files in time order, grouping those that overlap, such as one for each direction."""
    groups: list[list[ScansFile]] = []
    for file in sorted(files, key=lambda file: file.time.min()):
        others = [other for other in (groups[-1] if groups else ()) if other.time.max() >= file.time.min()]
        if not others:
            groups.append([])
        for other in others:
            if _conflict(other, file):
                raise SlabwatchError(
                    f"{other.path} and {file.path} give different points for the same days, direction and"
                    " kilometre; join them"
                )
        groups[-1].append(file)
    return groups


def _conflict(one: ScansFile, other: ScansFile) -> bool:
    """Return whether two files give different points for one direction and section.

    Files with different points cannot be replayed together, because a section's baseline has one set of
    points for each direction.
    """
    one_m, other_m = np.sort(one.chainage_m), np.sort(other.chainage_m)
    return bool(
        np.isin(one.direction, other.direction).any()
        and np.isin(one_m // SECTION_M, other_m // SECTION_M).any()
        and not (len(one_m) == len(other_m) and np.allclose(one_m, other_m, rtol=0, atol=MIN_SPACING_M))
    )


def _small_arrays(path: Path) -> tuple[dict[str, NDArray[Any]], tuple[int, ...]]:
    """Return every array but the amplitudes, by name, and the shape of the amplitudes."""
    with _archive(path) as archive:
        sizes = {info.filename.removesuffix(".npy"): info.file_size for info in archive.infolist()}
        if missing := [name for name in ("amplitude", "chainage_m", "time") if name not in sizes]:
            raise SlabwatchError(
                f"{path}: no {', '.join(missing)} among its arrays ({', '.join(list(sizes)[:8])})"
            )
        known = "chainage_m", "time", "direction", "speed_kmh", "simulated", "pruned"
        small = [name for name in known if name in sizes]
        max_bytes = min(MAX_AMPLITUDE_BYTES, max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size))
        if sizes["amplitude"] > max_bytes or any(sizes[name] > MAX_AXIS_BYTES for name in small):
            raise SlabwatchError(
                f"{path}: unpacks to {sum(sizes.values()) / 2**30:.1f} GiB, past the limit; split it"
            )
        arrays: dict[str, NDArray[Any]] = {
            name: np.lib.format.read_array(archive.open(f"{name}.npy")) for name in small
        }
        with archive.open("amplitude.npy") as member:
            read_header = np.lib.format.read_array_header_1_0
            if np.lib.format.read_magic(member) != (1, 0):
                read_header = np.lib.format.read_array_header_2_0
            shape, _, _ = read_header(member)
    return arrays, shape


def _numbers(name: str, values: NDArray[Any], count: int, each: str) -> F64:
    """Check that an array holds `count` numbers, as a row or a column, and return them flat."""
    if values.dtype.kind not in "iuf":
        held = "text" if values.dtype.kind in "SU" else values.dtype
        raise SlabwatchError(f"{name} holds {held}; expected numbers")
    if not values.size == max(values.shape, default=1) == count:
        raise SlabwatchError(f"{name} must be {count} numbers, one a {each}, but its shape is {values.shape}")
    return values.ravel().astype(np.float64)


def _axis(name: str, values: NDArray[Any], count: int, each: str) -> F64:
    """Check that an array holds `count` numbers that are all finite, and return them flat."""
    numbers = _numbers(name, values, count, each)
    if not (finite := np.isfinite(numbers)).all():
        raise SlabwatchError(f"{name} of {each} {finite.argmin()} is not finite; leave that {each} out")
    return numbers
