import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from geometry_batch.alignment.align import align
from geometry_batch.runs import GeometryRun


@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(offset_m=st.floats(-200, 200), scale=st.floats(0.998, 1.002), skipped=st.integers(0, 4000))
def test_alignment_undoes_any_offset_and_scale_and_never_turns_back(healthy, offset_m, scale, skipped):
    run = healthy.winter
    true_m = run.chainage_m[skipped:]
    recorded_m = true_m[0] + offset_m + scale * (true_m - true_m[0])
    alignment = align(run, GeometryRun("again", recorded_m, run.level_mm[:, skipped:]))
    matched = np.isfinite(alignment.place)
    error_m = np.interp(alignment.recorded_m, recorded_m, true_m) - alignment.chainage_m
    assert matched.sum() > 0.97 * len(true_m) and np.abs(error_m[matched]).mean() < 0.05
    assert (np.diff(alignment.place[matched]) > 0).all()
