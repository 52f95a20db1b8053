"""The JSON keys under which a dataclass is stored, declared apart from the names of its fields.

Because the keys are declared separately, a field can be renamed without changing what is stored. Adding,
removing or renaming a key changes what is stored, and so needs a migration in `slabwatch.store.migrations`.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
Conversion = Callable[[Any], Any]


@dataclass(frozen=True)
class Key:
    """A stored JSON key whose field has another name, or whose value must be converted.

    The `load` and `dump` conversions are not applied to None.
    """

    name: str
    field: str = ""
    """The dataclass's field, if it is not called the same as the key."""
    load: Conversion | None = None
    dump: Conversion | None = None


class JsonForm(Generic[Value]):
    """Turns one dataclass into a JSON object with the given keys, and back."""

    def __init__(self, kind: type[Value], *keys: str | Key) -> None:
        whole = [key if isinstance(key, Key) else Key(key) for key in keys]
        self._kind = kind
        self._keys = {key.field or key.name: key for key in whole}
        self._names = [(field, key.name) for field, key in self._keys.items()]
        self._converted = [(field, key) for field, key in self._keys.items() if key.load or key.dump]
        if differing := self._keys.keys() ^ {field.name for field in fields(kind)}:  # type: ignore[arg-type]
            raise TypeError(f"{kind.__name__} and its stored form disagree about {sorted(differing)}")

    def to_object(self, value: Value) -> dict[str, Any]:
        stored = {name: getattr(value, field) for field, name in self._names}
        for _, key in self._converted:
            if key.dump and stored[key.name] is not None:
                stored[key.name] = key.dump(stored[key.name])
        return stored

    def from_object(self, stored: dict[str, Any]) -> Value:
        values = {field: stored[name] for field, name in self._names}
        for field, key in self._converted:
            if key.load and values[field] is not None:
                values[field] = key.load(values[field])
        return self._kind(**values)

    def dumps(self, value: Value) -> str:
        return json.dumps(self.to_object(value), allow_nan=False)

    def loads(self, text: str) -> Value:
        return self.from_object(json.loads(text))

    def under(self, name: str) -> Key:
        """Make a key by which an enclosing JSON object holds one value of this dataclass."""
        return Key(name, load=self.from_object, dump=self.to_object)

    def listed_under(self, name: str) -> Key:
        """Make a key by which an enclosing JSON object holds a tuple of values of this dataclass."""
        return Key(
            name,
            load=lambda objects: tuple(map(self.from_object, objects)),
            dump=lambda values: list(map(self.to_object, values)),
        )


def pairs(stored: list[list[Any]]) -> tuple[tuple[Any, ...], ...]:
    """Turn the lists that JSON gives back into the tuples that were stored."""
    return tuple(map(tuple, stored))
