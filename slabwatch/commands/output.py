"""Results to standard output; logs and progress to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from slabwatch.config import Site
from slabwatch.errors import SlabwatchError
from slabwatch.store.database import Store


def print_json(objects: Iterable[dict[str, Any]]) -> None:
    for each in objects:
        print(json.dumps(each, allow_nan=False))


def plain(value: object) -> str:
    """A value for a terminal, with nothing in it that the terminal would act on."""
    return "".join(c if c.isprintable() else " " for c in ("" if value is None else str(value)))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """Columns that are never wrapped or cut, so that an id can be copied and a line can be searched for."""
    from rich.cells import cell_len

    lines = [headings, *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines if len(lines) > 1 else [[empty]]:
        print(
            "  ".join(
                cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=False)
            ).rstrip()
        )


def start_logs() -> None:
    """Readable on a terminal, and JSON elsewhere."""
    import structlog

    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), renderer],
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, advanced by shares of the whole job."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(description, total=1)
        yield lambda share: bar.advance(task, share)


def send_queued(site: Site, store: Store) -> None:
    """Empty the outbox now, in case no daemon is running to do it."""
    if site.redis is None:
        return
    import redis

    from slabwatch.delivery import cause, connect, deliver

    try:
        with connect(site.redis) as client:
            while deliver(store, client, site.redis):
                pass
    except (redis.RedisError, SlabwatchError, OSError) as error:
        print(f"Redis is not taking events, so they wait in the outbox: {cause(error)}", file=sys.stderr)
