"""First alignment: how far each 100 m of the reference lies from its match, by correlation.

A lag is a sample of the inspection less the sample of the reference that shows the same place.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from geometry_batch.signals import FREQUENCY, filled, filtered, running_mean, runs_of, samples
from slabwatch.arrays import F32, F64, Bools, Ints

SEGMENT, HOP, REACH = samples(100), samples(50), samples(250)
THIN = 2
"""Texture holds nothing shorter than 2 m, so every second sample is enough here."""
BATCH = 40
"""Segments that are searched around one guess."""
PEAKS = 4
FAR_REACH = samples(30_000)
FAR_BUDGET = samples(2_000_000)
"""Shared among the batches, so that a short reference is looked for along the whole of a long run."""
CHANCE = 0.36
"""The best correlation that unrelated track usually reaches in a search."""
JUMP_COST = 0.45
"""The correlation above chance, summed over segments, that a new lag must earn."""
DRIFT = samples(3)
"""The most that a lag changes between neighbours without being a new one."""

_TEXTURE_GAIN = FREQUENCY / np.hypot(FREQUENCY, 1 / 12) * np.exp(-((FREQUENCY / 0.42) ** 2))


def texture(level_mm: F32) -> F32:
    """What tells a place from others [rail, sample]: 0 where unmeasured, and elsewhere of power near 1.

    Slabs and spans look the same everywhere, so they are taken out. Evening the power keeps one large arch
    from outweighing the rest of its segment.
    """
    shape = filtered(filled(level_mm), _TEXTURE_GAIN, repeats=False)
    shape /= np.sqrt(running_mean(shape * shape, 16).clip(0) + np.float32(1e-4))
    shape[np.isnan(level_mm)] = 0
    return shape


def segment_lags(reference: F32, inspection: F32, labelled: Ints) -> F64:
    """Each segment's lag between two textures; NaN where it has no match that its neighbours bear out.

    `labelled` is the lag at which the mileages agree. Segment k begins at sample k × `HOP`.
    """
    reference, inspection = (np.ascontiguousarray(each[:, ::THIN]) for each in (reference, inspection))
    count, width = len(labelled), 3 * PEAKS
    lags, scores = np.zeros((count, width), np.int64), np.full((count, width), -1.0)
    far, previous = max(FAR_REACH, FAR_BUDGET * BATCH // count), None
    for first in range(0, count, BATCH):
        batch = np.arange(first, min(first + BATCH, count))
        lost = np.ones(len(batch), bool)
        guesses = _guesses(reference, inspection, batch, lost, previous, labelled[batch], far)
        for attempt, guess in enumerate(guesses):
            slots = slice(attempt * PEAKS, (attempt + 1) * PEAKS)
            found = _peaks(
                reference, inspection, batch * HOP, batch * HOP + guess - REACH, SEGMENT, 2 * REACH
            )
            lags[batch, slots], scores[batch, slots] = found
            best = lags[batch, scores[batch].argmax(axis=1)]
            lost[:] = ~_borne_out(best, scores[batch].max(axis=1))
            if not lost.any():
                break
        previous = previous if lost.all() else int(best[~lost][-1])
    return _best_path(lags, scores)


def _guesses(
    reference: F32, inspection: F32, batch: Ints, lost: Bools, previous: int | None, labelled: Ints, far: int
) -> Iterator[Ints | int]:
    """Lags to search around: the last one found, the mileage's, then a long probe's of what is `lost`."""
    if previous is not None:
        yield previous
    yield labelled
    start, end = max(runs_of(lost), key=lambda run: run[1] - run[0])
    if end - start > 2 or lost.all():
        # The end of the stretch, as it is there that a new lag would carry on.
        length = min(end - start + 1, 12) * HOP
        at = batch[end - 1 : end] * HOP + SEGMENT - length
        reach = min(2 * far, inspection.shape[1] * THIN + length)
        lowest = np.clip(at + labelled[end - 1] - far, -length, inspection.shape[1] * THIN - reach)
        yield int(_peaks(reference, inspection, at, lowest, length, reach)[0][0, 0])


def _borne_out(lags: Ints, scores: F64) -> Bools:
    """Whether a segment agrees with one that does not overlap it."""
    good = scores > CHANCE
    agree = (np.abs(lags[2:] - lags[:-2]) <= DRIFT) & good[2:] & good[:-2]
    borne_out = np.zeros(len(lags), bool)
    borne_out[2:] |= agree
    borne_out[:-2] |= agree
    return borne_out


def _peaks(
    reference: F32, inspection: F32, starts: Ints, lowest: Ints, length: int, reach: int
) -> tuple[Ints, F32]:
    """The best lags [piece, peak] and their correlations, matching from `lowest` to `reach` beyond it."""
    length, reach, starts, lowest = length // THIN, reach // THIN, starts // THIN, lowest // THIN
    size = fft.next_fast_len(length + reach, real=True)
    pieces, fields = _cut(reference, starts, length), _cut(inspection, lowest, length + reach)
    product = fft.irfft((fft.rfft(fields, size) * fft.rfft(pieces, size).conj()).sum(axis=0), size)
    energy = np.cumsum(np.pad((fields * fields).sum(axis=0), [(0, 0), (1, 0)]), axis=1, dtype=np.float64)
    # A floor under each energy keeps a few metres beside a gap from matching perfectly.
    floor = 0.6 * length
    energy = np.maximum(energy[:, length:] - energy[:, :-length], floor)
    rho = product[:, : reach + 1] / np.sqrt(energy * np.maximum((pieces**2).sum(axis=(0, 2)), floor)[:, None])
    rho[:, 1:-1] -= 2 * (rho[:, 1:-1] < np.maximum(rho[:, 2:], rho[:, :-2]))  # only peaks stay above −1
    rows, best = np.arange(len(rho)), np.empty((len(rho), PEAKS), np.int64)
    scores = np.empty(best.shape, np.float32)
    for peak in range(PEAKS):
        best[:, peak] = at = rho.argmax(axis=1)
        scores[:, peak], rho[rows, at] = rho[rows, at], -1
    return (best + (lowest - starts)[:, None]) * THIN, scores


def _cut(signal: F32, starts: Ints, length: int) -> F32:
    """[rail, piece, sample], with zeros beyond the ends."""
    pieces = np.zeros((len(signal), len(starts), length), np.float32)
    inside = (starts >= 0) & (starts + length <= signal.shape[1])
    if inside.any():
        pieces[:, inside] = sliding_window_view(signal, length, axis=1)[:, starts[inside]]
    for piece in np.flatnonzero(~inside):
        part = signal[:, max(starts[piece], 0) : max(starts[piece] + length, 0)]
        pieces[:, piece, max(-starts[piece], 0) :][:, : part.shape[1]] = part
    return pieces


def _best_path(lags: Ints, scores: F64) -> F64:
    """One peak or none for each segment, for the most correlation with the fewest jumps (Viterbi)."""
    count, none = lags.shape
    gains = np.pad(scores - CHANCE, [(0, 0), (0, 1)])
    costs = np.full((count, none + 1, none + 1), JUMP_COST, np.float32)  # [segment, to, from]
    change = np.abs(lags[1:, :, None] - lags[:-1, None, :])
    costs[1:, :none, :none] = np.where(change <= DRIFT, 0.1 * change / DRIFT, JUMP_COST)
    costs[:, none] = 0
    total, came_from = np.append(np.full(none, -np.inf), 0), np.empty((count, none + 1), np.int64)
    for segment in range(count):
        ways = total - costs[segment]
        came_from[segment], total = ways.argmax(axis=1), ways.max(axis=1) + gains[segment]
    path, state = np.full(count, np.nan), int(total.argmax())
    for segment in reversed(range(count)):
        if state != none:
            path[segment] = lags[segment, state]
        state = came_from[segment, state]
    return path
