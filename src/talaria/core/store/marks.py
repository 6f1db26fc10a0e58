"""Small durable facts, by name."""

from talaria.core.ports import Database, Reader, Transaction

_PUT = (
    "INSERT INTO marks VALUES (?, ?, ?)"
    " ON CONFLICT (name) DO UPDATE SET value = excluded.value, at = excluded.at"
)


async def get(reader: Reader, name: str) -> str | None:
    value: str | None = await reader.value("SELECT value FROM marks WHERE name = ?", name)
    return value


async def under(reader: Reader, prefix: str) -> dict[str, str]:
    """The marks named `prefix:...`, by the rest of their names."""
    rows = await reader.all("SELECT name, value FROM marks WHERE name LIKE ?", f"{prefix}:%")
    return {row["name"].removeprefix(f"{prefix}:"): row["value"] for row in rows}


def put(tx: Transaction, name: str, value: str, now: float) -> None:
    tx.run(_PUT, name, value, now)


def put_soon(db: Database, name: str, value: str, now: float) -> None:
    db.run_soon(_PUT, name, value, now)


def remove(tx: Transaction, name: str) -> None:
    tx.run("DELETE FROM marks WHERE name = ?", name)


async def first_time(tx: Transaction, name: str, now: float) -> bool:
    """True once for each name, until `forget_times` passes it."""
    sql = "INSERT INTO marks VALUES (?, '', ?) ON CONFLICT DO NOTHING RETURNING 1"
    return await tx.one(sql, f"once:{name}", now) is not None


def forget_times(tx: Transaction, before: float) -> None:
    tx.run("DELETE FROM marks WHERE name LIKE 'once:%' AND at < ?", before)
