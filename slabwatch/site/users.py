"""The people who may sign in to a site's page, and the hashes of their passwords.

They are kept in a file that only its owner can read, and not in the store. A store is copied and backed up
freely, and restoring an old one must not bring back a removed user or an old password.
"""

import os
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import BaseModel, Field, ValidationError

from slabwatch.errors import SlabwatchError
from slabwatch.store.fsync import sync
from slabwatch.store.locks import folder_lock

USERS_FILE = "users.json"
MAX_NAME_CHARACTERS = 60
MIN_PASSWORD_CHARACTERS, MAX_PASSWORD_CHARACTERS = 8, 200
HASHER = PasswordHasher(time_cost=3, memory_cost=19 * 1024, parallelism=1)
"""Argon2id. With one lane it runs on the calling thread alone, so the page's limit on CPU time covers it."""


class User(BaseModel, frozen=True):
    """One person who may sign in. A new password makes a user who is no longer equal to the old one."""

    name: str
    password_hash: str = Field(pattern=r"^\$argon2id\$[!-~]+$", repr=False)


class _UsersFile(BaseModel):
    users: list[User]


def name_key(name: str) -> str:
    """Return the form in which names are compared, since a phone's keyboard adds capitals and spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def read_users(state_dir: Path) -> dict[str, User]:
    """Return a site's users by the `name_key` of each."""
    path = state_dir / USERS_FILE
    try:
        return {name_key(user.name): user for user in _UsersFile.model_validate_json(path.read_bytes()).users}
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise SlabwatchError(f"{path} is damaged; delete it, and add the users again") from None


def is_password_of(user: User | None, password: str) -> bool:
    """Whether this is the user's password. The answer takes as long when there is no such user."""
    if user is None:
        HASHER.hash(password)
        return False
    try:
        return HASHER.verify(user.password_hash, unicodedata.normalize("NFKC", password))
    except VerificationError:
        return False


def new_name(users: dict[str, User], name: str) -> str:
    """Return a name as it will be recorded, and refuse one that is taken or cannot be shown."""
    name = " ".join(name.split())
    if not (name and name.isprintable() and len(name) <= MAX_NAME_CHARACTERS):
        raise SlabwatchError(f"{name[:40]!r} cannot be a name; give 1 to {MAX_NAME_CHARACTERS} characters")
    if taken := users.get(name_key(name)):
        raise SlabwatchError(
            f"{taken.name} is a user already; `slabwatch users password` sets a new password"
        )
    return name


def find_user(users: dict[str, User], name: str) -> User:
    """Return the user of this name, and refuse any other name."""
    if user := users.get(name_key(name)):
        return user
    raise SlabwatchError(f"no user {name[:40]!r}; `slabwatch users list` shows them")


def add_user(state_dir: Path, name: str, password: str) -> User:
    with _editing(state_dir) as users:
        user = users[name_key(name)] = _with_password(new_name(users, name), password)
    return user


def set_password(state_dir: Path, name: str, password: str) -> User:
    with _editing(state_dir) as users:
        user = users[name_key(name)] = _with_password(find_user(users, name).name, password)
    return user


def remove_user(state_dir: Path, name: str) -> User:
    with _editing(state_dir) as users:
        return users.pop(name_key(find_user(users, name).name))


def _with_password(name: str, password: str) -> User:
    password = unicodedata.normalize("NFKC", password)
    if not MIN_PASSWORD_CHARACTERS <= len(password) <= MAX_PASSWORD_CHARACTERS:
        raise SlabwatchError(
            f"a password needs {MIN_PASSWORD_CHARACTERS} to {MAX_PASSWORD_CHARACTERS} characters"
        )
    if not password.isprintable():
        raise SlabwatchError("the password has a character that cannot be typed in a browser")
    if name_key(password) == name_key(name):
        raise SlabwatchError("the password must not be the user's name")
    return User(name=name, password_hash=HASHER.hash(password))


@contextmanager
def _editing(state_dir: Path) -> Iterator[dict[str, User]]:
    """Yield the users, and then replace the file in one step with what the block has made of them."""
    with folder_lock(state_dir, "users", wait=True):
        yield (users := read_users(state_dir))
        descriptor, scratch = tempfile.mkstemp(dir=state_dir)  # only its owner can read such a file
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(_UsersFile(users=[*users.values()]).model_dump_json(indent=2))
            if os.geteuid() == 0:  # or the daemon could not read what `sudo slabwatch users` wrote
                owner = state_dir.stat()
                os.fchown(descriptor, owner.st_uid, owner.st_gid)
                os.lchown(state_dir / "users.lock", owner.st_uid, owner.st_gid)
        sync(Path(scratch))
        Path(scratch).replace(state_dir / USERS_FILE)
        sync(state_dir)
