"""Secrets, which are kept in files of their own and never shown."""

from pathlib import Path

from slabwatch.errors import SlabwatchError

MAX_BYTES = 4096


def read_secret(path: Path) -> str:
    """Return the secret that is a file's only line, without the white space around it."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    secret = content.decode("utf-8-sig", "replace").strip()
    if not secret or len(content) > MAX_BYTES or not secret.isprintable() or "\ufffd" in secret:
        raise SlabwatchError(f"{path}: expected one line of UTF-8 text that holds the secret alone")
    return secret
