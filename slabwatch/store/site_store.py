"""Opens a site's store for a command that reads or shows positions."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from slabwatch.errors import SlabwatchError
from slabwatch.site.config import Site
from slabwatch.store.database import Store


@contextmanager
def site_store(site: Site, *, read_only: bool = False) -> Iterator[Store]:
    """Open the store, unless its chainages were read by other kilometres than those now in site.yaml.

    Every position beyond the changed kilometre would otherwise be shown wrongly.
    """
    with Store(site.state_dir, read_only=read_only) as store:
        query = "SELECT json_extract(body, '$.kilometres') FROM maps ORDER BY seq DESC LIMIT 1"
        (stored,) = store.db.execute(query).fetchone() or ("[]",)
        if tuple(map(tuple, json.loads(stored))) != site.posts.lengths_m and _has_positions(store):
            raise SlabwatchError(
                "`kilometres` has changed in site.yaml; restart the daemon or, if none is running,"
                " run `slabwatch map update`"
            )
        yield store


def _has_positions(store: Store) -> bool:
    query = "SELECT 1 FROM maps WHERE json_array_length(body, '$.ties') UNION SELECT 1 FROM arches LIMIT 1"
    return store.db.execute(query).fetchone() is not None
