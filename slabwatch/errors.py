"""The error that users see."""


class SlabwatchError(Exception):
    """A fault that the user can mend. Its message is one line: where, what, and what to do."""


def describe(error: Exception) -> str:
    """The error on one line."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split())
