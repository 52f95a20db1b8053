"""How commands print: results go to standard output, and logs and progress to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.store.database import Store


def print_json(objects: Iterable[dict[str, Any]]) -> None:
    """Print each object as one line of JSON."""
    for line in map(json.JSONEncoder(allow_nan=False).encode, objects):
        print(line)


def plain(value: object) -> str:
    """Return a value as text with control characters blanked, so that it cannot drive the terminal."""
    text = "" if value is None else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """Print aligned columns, or the text `empty` if there are no rows.

    Cells are never wrapped or cut, so that an id can be copied and a line can be searched for.
    """
    lines = [headings, *([plain(cell) for cell in row] for row in rows)]
    if len(lines) == 1:
        return print(empty)
    columns = map(_padded, zip(*lines, strict=True))
    return print("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


def _padded(column: Sequence[str]) -> list[str]:
    from rich.cells import cell_len

    lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in column]
    width = max(lengths)
    return [cell + " " * (width - length) for cell, length in zip(column, lengths, strict=True)]


def start_logs() -> None:
    """Send logs to standard error: as readable text on a terminal, and as JSON elsewhere."""
    import structlog

    renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), renderer],
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar on a terminal, and yield a function that advances it by a share of the job."""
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

    from slabwatch.publishing.connection import cause, connect
    from slabwatch.publishing.outbox_batches import deliver

    try:
        with connect(site.redis) as client:
            while deliver(store, client, site.redis):
                pass
    except (redis.RedisError, SlabwatchError, OSError) as error:
        print(f"Redis is not taking events, so they wait in the outbox: {cause(error)}", file=sys.stderr)
