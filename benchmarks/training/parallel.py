"""Runs a benchmark's independent parts in processes of their own, which can share one GPU."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator

from tests.support.simulated_weeks import quiet_logs


def in_parallel(function: Callable, arguments: Iterable[tuple], processes: int) -> Iterator:
    with multiprocessing.get_context("spawn").Pool(processes, quiet_logs) as pool:
        for result in [pool.apply_async(function, each) for each in arguments]:
            yield result.get()
