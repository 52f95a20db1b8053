"""The error whose message is shown to users in place of a traceback."""


class SlabwatchError(Exception):
    """A fault that the user can mend. Its message is one line: where, what, and what to do."""


def describe(error: Exception) -> str:
    """Return an error's message on one line, with the file's name if it has one."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split())
