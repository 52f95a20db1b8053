"""Wording that messages, pages and reports share."""


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, as in "1 case" or "1,200 cases". The plural defaults to adding an s."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def missing_rows(rows: int, gaps: int) -> str:
    """Return how much of a stream or a recording was lost, as in "200 rows missing in 1 gap"."""
    return f"{counted(rows, 'row')} missing in {counted(gaps, 'gap')}"


def capitalised(text: str) -> str:
    """Return a text with a capital first letter. Unlike `str.capitalize`, this leaves K123+456 as it is."""
    return text[:1].upper() + text[1:]
