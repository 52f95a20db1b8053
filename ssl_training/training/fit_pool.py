"""Runs several fits side by side, each on one thread, within a time budget.

Giving each fit (each training of one network) its own thread uses two cores better than splitting one fit
between them, and is not slowed by a busy daemon. One thread for each fit also gives the same weights however
many cores the machine has.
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
from ssl_training.data.dataset import Dataset
from ssl_training.training.loop import FittedModel, fit

Result = TypeVar("Result")

CPU_WORKERS = 2
"""How many fits run at once on a CPU. More fits at once would need over 2 GB of memory."""


class OutOfTimeError(SlabwatchError):
    """The time budget ran out before the work was done."""


class FitPool:
    """A pool of threads that fit models. Leaving its `with` block stops every fit that is still running."""

    def __init__(self, device: torch.device, minutes: float = inf) -> None:
        self.device = device
        self._minutes = minutes
        self._deadline = time.monotonic() + 60 * minutes
        self._threads = torch.get_num_threads()
        self._workers = ThreadPoolExecutor(
            1 if device.type == "cuda" else CPU_WORKERS, initializer=_one_thread
        )
        self._limits = threadpool_limits(1)
        self._fits = 0
        self.planned = 0
        """How many fits are expected in all, so that progress is right before the last one is submitted."""
        self.show: Callable[[float], None] = lambda share: None
        """A callback that is given each further share of the whole work as it is done."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._deadline = -inf
        self._workers.shutdown(cancel_futures=True)
        self._limits.restore_original_limits()
        torch.set_num_threads(self._threads)

    def check_deadline(self) -> None:
        """Raise `OutOfTimeError` if the time budget is spent. Long work calls this often."""
        if time.monotonic() > self._deadline:
            raise OutOfTimeError(
                f"it did not end within {self._minutes:g} minutes;"
                " raise `training.budget_minutes`, or lower `training.steps`"
            )

    def fit(
        self, recipe: Recipe, dataset: Callable[[], Dataset], then: Callable[[FittedModel], Result]
    ) -> Future[Result]:
        """Queue the training of one model.

        The result is what the function `then` returns for the trained model.

        `dataset` is called only when the fit starts, so that few datasets are in memory at once.
        """
        return self.submit(lambda advance: then(fit(recipe, dataset(), self.device, advance)))

    def submit(self, work: Callable[[Callable[[float], None]], Result]) -> Future[Result]:
        """Queue one fit of any kind. `work` is given the function to which it must report each step."""

        def advance(share: float) -> None:
            self.check_deadline()
            self.show(share / max(self._fits, self.planned))

        self._fits += 1
        return self._workers.submit(work, advance)


def _one_thread() -> None:
    threadpool_limits(1, "openmp")
    torch.set_num_threads(1)
    # A confident network's gradients are full of denormal numbers, which a CPU handles slowly.
    torch.set_flush_denormal(True)
