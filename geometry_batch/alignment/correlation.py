"""The first step of alignment: cross-correlation finds each 100 m of the reference in the inspection.

Each 100 m piece of the reference is called a *segment*. A *lag* is the index of a sample of the inspection,
less the index of the reference's sample that shows the same piece of track.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from geometry_batch.signals import FREQUENCY, filled, filtered, running_mean, runs_of, samples
from slabwatch.arrays import F32, F64, Bools, Ints

SEGMENT = samples(100)
"""The length of a segment, in samples."""
HOP = samples(50)
"""The distance between the starts of neighbouring segments, in samples, so that they overlap by half."""
SEARCH_REACH = samples(250)
"""How far, in samples, a 100 m segment is searched for on either side of its guessed position in the
inspection.
"""
DECIMATION = 2
"""Only every second sample is correlated, because the filtered levels hold no wavelength under 2 m."""
BATCH = 40
"""The number of neighbouring 100 m segments that are searched for together, around one guess of the offset
between the runs.
"""
PEAKS = 4
"""The number of correlation peaks that each search keeps as possible positions of a 100 m segment."""
FAR_REACH = samples(30_000)
"""The least reach, in samples, of the wide search that finds a mistyped mileage."""
FAR_BUDGET = samples(2_000_000)
"""The total distance, in samples, that the wide searches for a mistyped mileage may cover. All batches of
segments share that distance, so that a short reference is searched for along the whole of a long run.
"""
LEAST_CHANCE = 0.36
"""The least value that is taken for `chance_correlation`, which is about that of broad-band levels."""
CHANCE_TRIALS = 60
"""The number of searches in unrelated track from which `chance_correlation` is measured."""
JUMP_COST = 0.45
"""A jump in the offset between the runs is accepted only if it gains this much correlation above chance,
summed over segments.
"""
DRIFT = samples(3)
"""The greatest change in the offset between the runs, in samples, from one segment to the next that is not
counted as a jump.
"""

_TEXTURE_GAIN = FREQUENCY / np.hypot(FREQUENCY, 1 / 12) * np.exp(-((FREQUENCY / 0.42) ** 2))


def texture(level_mm: F32) -> F32:
    """Filter levels (indexed by rail and sample) down to their *texture*, the roughness that identifies a
    place.

    Slabs and bridge spans look the same everywhere, so their periodic shapes are removed. The texture's local
    power is evened out to about 1, so that one large arch cannot outweigh the rest of its segment. The
    texture is 0 where nothing was measured.
    """
    shape = filtered(filled(level_mm), _TEXTURE_GAIN, repeats=False)
    shape /= np.sqrt(running_mean(shape * shape, 16).clip(0) + np.float32(1e-4))
    shape[np.isnan(level_mm)] = 0
    return shape


def chance_correlation(reference: F32, inspection: F32) -> float:
    """Measure the best correlation that a search usually finds in unrelated track, from both runs' roughness
    (indexed by rail and sample).

    The narrower the band of wavelengths, the more alike any two pieces of track are. Pieces of the shorter
    run are therefore searched for in the longer run *reversed*, which has its spectrum and no true match.
    """
    short, long = sorted(
        (
            run.compress(run.any(axis=0), axis=1)
            for run in (reference[:, ::DECIMATION], inspection[:, ::DECIMATION])
        ),
        key=lambda run: run.shape[1],
    )
    starts, lowest = (
        np.linspace(0, max(run.shape[1] * DECIMATION - length, 0), CHANCE_TRIALS).astype(np.int64)
        for run, length in ((short, SEGMENT), (long, SEGMENT + 2 * SEARCH_REACH))
    )
    scores = _peaks(short, long[:, ::-1], starts, lowest, SEGMENT, 2 * SEARCH_REACH)[1]
    return max(float(np.median(scores[:, 0])), LEAST_CHANCE)


def segment_lags(reference: F32, inspection: F32, mileage_lags: Ints, chance: float) -> F64:
    """Find each 100 m segment's lag (its offset between the runs) from both runs' roughness (indexed by rail
    and sample).

    A segment's lag is NaN unless a neighbouring segment matches at about the same lag. `mileage_lags` are the
    lags at which the two runs' mileages agree. Segment k begins at sample k × `HOP`.
    """
    reference, inspection = (np.ascontiguousarray(each[:, ::DECIMATION]) for each in (reference, inspection))
    count, width = len(mileage_lags), 3 * PEAKS
    lags = np.zeros((count, width), np.int64)
    scores = np.full((count, width), -1.0)
    far = max(FAR_REACH, FAR_BUDGET * BATCH // count)
    previous = None
    for first in range(0, count, BATCH):
        batch = np.arange(first, min(first + BATCH, count))
        unmatched = np.ones(len(batch), bool)
        guesses = _guesses(reference, inspection, batch, unmatched, previous, mileage_lags[batch], far)
        for attempt, guess in enumerate(guesses):
            slots = slice(attempt * PEAKS, (attempt + 1) * PEAKS)
            found = _peaks(
                reference,
                inspection,
                batch * HOP,
                batch * HOP + guess - SEARCH_REACH,
                SEGMENT,
                2 * SEARCH_REACH,
            )
            lags[batch, slots], scores[batch, slots] = found
            best = lags[batch, scores[batch].argmax(axis=1)]
            unmatched[:] = ~_confirmed(best, scores[batch].max(axis=1) > chance)
            if not unmatched.any():
                break
        previous = previous if unmatched.all() else int(best[~unmatched][-1])
    return _best_path(lags, scores - chance)


def _guesses(
    reference: F32,
    inspection: F32,
    batch: Ints,
    unmatched: Bools,
    previous: int | None,
    mileage_lags: Ints,
    far: int,
) -> Iterator[Ints | int]:
    """Yield up to three guesses of the lag (the offset between the runs), the quickest to compute first.

    The guesses are the last lag found, the lag at which the mileages agree, and the result of a wide search
    for the longest unmatched stretch. The caller updates `unmatched` between guesses.
    """
    if previous is not None:
        yield previous
    yield mileage_lags
    start, end = max(runs_of(unmatched), key=lambda run: run[1] - run[0])
    if end - start > 2 or unmatched.all():
        # Search for the end of the stretch, because its lag is the one that the next batch needs.
        length = min(end - start + 1, 12) * HOP
        at = batch[end - 1 : end] * HOP + SEGMENT - length
        reach = min(2 * far, inspection.shape[1] * DECIMATION + length)
        lowest = np.clip(at + mileage_lags[end - 1] - far, -length, inspection.shape[1] * DECIMATION - reach)
        yield int(_peaks(reference, inspection, at, lowest, length, reach)[0][0, 0])


def _confirmed(lags: Ints, good: Bools) -> Bools:
    """Mark each segment whose offset between the runs agrees with that of the nearest segment that does not
    overlap it. `good` marks the segments that correlate better than chance.
    """
    agree = (np.abs(lags[2:] - lags[:-2]) <= DRIFT) & good[2:] & good[:-2]
    confirmed = np.zeros(len(lags), bool)
    confirmed[2:] |= agree
    confirmed[:-2] |= agree
    return confirmed


def _peaks(
    reference: F32, inspection: F32, starts: Ints, lowest: Ints, length: int, reach: int
) -> tuple[Ints, F32]:
    """Return the lags (indexed by piece and peak) that correlate best, and their correlations (indexed by
    piece and peak).

    Each piece of the reference is tried against the inspection from sample `lowest` to `reach` samples beyond
    it.
    """
    length, reach = length // DECIMATION, reach // DECIMATION
    starts, lowest = starts // DECIMATION, lowest // DECIMATION
    size = fft.next_fast_len(length + reach, real=True)
    pieces, searched = _cut(reference, starts, length), _cut(inspection, lowest, length + reach)
    product = fft.irfft((fft.rfft(searched, size) * fft.rfft(pieces, size).conj()).sum(axis=0), size)
    energy = np.cumsum(np.pad((searched * searched).sum(axis=0), [(0, 0), (1, 0)]), axis=1, dtype=np.float64)
    # Without a floor under each energy, a few metres of data beside a gap could match perfectly.
    floor = 0.6 * length
    energy = np.maximum(energy[:, length:] - energy[:, :-length], floor)
    rho = product[:, : reach + 1] / np.sqrt(energy * np.maximum((pieces**2).sum(axis=(0, 2)), floor)[:, None])
    rho[:, 1:-1] -= 2 * (rho[:, 1:-1] < np.maximum(rho[:, 2:], rho[:, :-2]))  # only peaks stay above −1
    rows, best = np.arange(len(rho)), np.empty((len(rho), PEAKS), np.int64)
    scores = np.empty(best.shape, np.float32)
    for peak in range(PEAKS):
        best[:, peak] = at = rho.argmax(axis=1)
        scores[:, peak], rho[rows, at] = rho[rows, at], -1
    return (best + (lowest - starts)[:, None]) * DECIMATION, scores


def _cut(signal: F32, starts: Ints, length: int) -> F32:
    """Cut pieces (indexed by rail, piece and sample) out of a signal (indexed by rail and sample), with zeros
    beyond its ends.
    """
    pieces = np.zeros((len(signal), len(starts), length), np.float32)
    inside = (starts >= 0) & (starts + length <= signal.shape[1])
    if inside.any():
        pieces[:, inside] = sliding_window_view(signal, length, axis=1)[:, starts[inside]]
    for piece in np.flatnonzero(~inside):
        part = signal[:, max(starts[piece], 0) : max(starts[piece] + length, 0)]
        pieces[:, piece, max(-starts[piece], 0) :][:, : part.shape[1]] = part
    return pieces


def _best_path(lags: Ints, above_chance: F64) -> F64:
    """Choose one correlation peak or none for each segment, so that the whole run has the most correlation
    with the fewest jumps in offset (the Viterbi algorithm).
    """
    count, none = lags.shape
    gains = np.pad(above_chance, [(0, 0), (0, 1)])
    costs = np.full((count, none + 1, none + 1), JUMP_COST, np.float32)  # [segment, to, from]
    change = np.abs(lags[1:, :, None] - lags[:-1, None, :])
    costs[1:, :none, :none] = np.where(change <= DRIFT, 0.1 * change / DRIFT, JUMP_COST)
    costs[:, none] = 0
    total = np.append(np.full(none, -np.inf), 0)
    came_from = np.empty((count, none + 1), np.int64)
    for segment in range(count):
        ways = total - costs[segment]
        came_from[segment], total = ways.argmax(axis=1), ways.max(axis=1) + gains[segment]
    path, state = np.full(count, np.nan), int(total.argmax())
    for segment in reversed(range(count)):
        if state != none:
            path[segment] = lags[segment, state]
        state = came_from[segment, state]
    return path
