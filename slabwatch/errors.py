"""The error that users see."""


class SlabwatchError(Exception):
    """A fault that the user can mend. Its message is one line: where, what, and what to do."""
