"""Counts across the tables, for the dashboard and for metrics. No text is read."""

from collections.abc import Sequence

from talaria.core.ports import Reader, Row

_SIGNS_OF_CHANGE = (
    "SELECT count(*) + sum(draft) FROM proposals",
    "SELECT max(decided_at) FROM proposals",
    "SELECT max(id) FROM usage",
    "SELECT max(id) FROM inbox",
    "SELECT count(*) FROM inbox WHERE state <> 'done'",
    "SELECT count(*) + sum(tries) FROM outbox WHERE state <> 'sent'",
    "SELECT count(*) FROM codes",
    "SELECT count(*) + sum(length(role)) FROM people",
    "SELECT sum(length(state) + COALESCE(next_at, 0)) FROM jobs",
)


async def fingerprint(reader: Reader) -> tuple[object, ...]:
    """It differs once something that the dashboard shows has changed, in any process."""
    columns = ", ".join(f"({sql}) AS sign_{n}" for n, sql in enumerate(_SIGNS_OF_CHANGE))
    return tuple((await reader.all(f"SELECT {columns}"))[0].values())


async def proposals(reader: Reader) -> Sequence[Row]:
    return await reader.all(
        "SELECT profile, kind, state, count(*) AS number FROM proposals"
        " GROUP BY profile, kind, state"
    )
