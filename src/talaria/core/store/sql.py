"""Small pieces of SQL."""

from collections.abc import Sized


def slots(values: Sized) -> str:
    """The placeholders of an `IN (...)`."""
    return ", ".join("?" * len(values)) or "NULL"
