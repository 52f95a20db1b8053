"""`slabwatch schema`: prints the JSON Schema of the events."""

import json

from slabwatch.publishing import events


def schema() -> None:
    """Print the JSON Schema that every event in Redis meets."""
    print(json.dumps(events.schema(), indent=2))
