"""Fits side by side, each on one thread, within a time budget.

That uses two cores better than sharing each fit between them, keeps its pace beside a busy daemon, and gives
the same weights however many cores there are.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from typing import Self, TypeVar

import torch
from threadpoolctl import threadpool_limits

from slabwatch.errors import SlabwatchError
from slabwatch.site.training_recipe import Recipe
from ssl_training.data.dataset import Lessons
from ssl_training.training.loop import Fitted, fit

Result = TypeVar("Result")

AT_ONCE = 2
"""On a CPU. More would not keep within 2 GB."""


class OutOfTimeError(SlabwatchError):
    pass


class Workshop:
    def __init__(self, device: torch.device, minutes: float = inf) -> None:
        self.device, self._minutes = device, minutes
        self._deadline = time.monotonic() + 60 * minutes
        self._threads = torch.get_num_threads()
        self._workers = ThreadPoolExecutor(1 if device.type == "cuda" else AT_ONCE, initializer=_one_thread)
        self._limits = threadpool_limits(1)
        self._fits = 0
        self.planned = 0
        """The fits that are expected in all, where some are submitted only after others have ended."""
        self.show: Callable[[float], None] = lambda share: None
        """Is told each share of all the fits as it is done."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._deadline = -inf
        self._workers.shutdown(cancel_futures=True)
        self._limits.restore_original_limits()
        torch.set_num_threads(self._threads)

    def tick(self) -> None:
        """Long work calls this often, so that it can be stopped."""
        if time.monotonic() > self._deadline:
            raise OutOfTimeError(
                f"it did not end within {self._minutes:g} minutes;"
                " raise `training.budget_minutes`, or lower `training.steps`"
            )

    def fit(
        self, recipe: Recipe, lessons: Callable[[], Lessons], then: Callable[[Fitted], Result]
    ) -> Future[Result]:
        """The lessons are made only when their turn comes, so that few are held at once."""

        def advance(share: float) -> None:
            self.tick()
            self.show(share / max(self._fits, self.planned))

        self._fits += 1
        return self._workers.submit(lambda: then(fit(recipe, lessons(), self.device, advance)))


def _one_thread() -> None:
    threadpool_limits(1, "openmp")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # a confident network's gradients are full of them, and they are slow
