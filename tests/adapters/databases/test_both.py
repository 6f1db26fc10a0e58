"""What the store relies on, on each database."""

import asyncio
import random
from contextlib import aclosing, suppress

import pytest

from talaria.adapters.databases.postgres.database import Postgres
from talaria.adapters.databases.sqlite import Sqlite
from talaria.core.types import Role

pytestmark = pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
async def pair(database_url, tmp_path):
    """Two processes' view of one database."""

    async def opened():
        if database_url:
            return aclosing(await Postgres.open(database_url, silence=60))
        return aclosing(await Sqlite.open(tmp_path / "test.db"))

    async with await opened() as one, await opened() as other:
        async with one.transaction() as tx:
            tx.run("CREATE TABLE t (n BIGINT PRIMARY KEY, word TEXT, flag INTEGER)")
        yield one, other


async def test_rows_look_the_same(pair):
    db, _ = pair
    async with db.transaction() as tx:
        tx.run("INSERT INTO t VALUES (?, ?, ?)", 2**40, "50% of '?'", True)
        tx.run("INSERT INTO t VALUES (?, ?, ?)", 1, Role.OWNER, None)
    row = await db.one(
        "SELECT sum(n) AS total, avg(flag) AS mean, max(n) > ? AS big, '?%' AS text, 7 % 4 AS rest,"
        " max(word) AS word, ? AS data FROM t WHERE word LIKE '%' || ?",
        *(1, b"\0\xff", ""),
    )
    expected = [2**40 + 1, 1.0, 1, "?%", 3, "owner", b"\0\xff"]
    assert [(type(value), value) for value in row.values()] == [(type(v), v) for v in expected]
    assert await db.all("SELECT n FROM t WHERE word = ?", "a\0b") == []


async def test_read_then_write_is_safe_across_processes_whoever_fails_or_is_cancelled(pair):
    dice, committed, announced = random.Random(2), set(), set()

    async def count_up(db, name):
        async with db.transaction() as tx:
            last = await tx.value("SELECT count(*) FROM t")
            tx.run("INSERT INTO t VALUES (?, ?, 0)", last, str(name))
            if name % 7 == 0:
                tx.run("INSERT INTO t VALUES (?, 'twice', 0)", last)
            tx.after_commit(lambda: announced.add(str(name)))
        committed.add(str(name))

    tasks = [asyncio.create_task(count_up(pair[name % 2], name)) for name in range(120)]
    for victim in sorted(dice.sample(range(120), 30)):
        await pair[0].all("SELECT 1")
        tasks[victim].cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    for db in pair:
        async with db.transaction():
            pass
    rows = await pair[0].all("SELECT n, word FROM t ORDER BY n")
    assert [row["n"] for row in rows] == list(range(len(rows)))
    assert announced == {row["word"] for row in rows} >= committed
    assert len(committed) >= 120 - 30 - 18


async def test_a_transaction_that_reports_success_has_committed(pair):
    db, _ = pair
    reported = False
    with suppress(Exception):
        async with db.transaction() as tx:
            tx.run("INSERT INTO t VALUES (1, '', 0)")
            await tx.all("SELECT 1")
            with suppress(Exception):
                await tx.all("SELECT nonsense")
        reported = True
    assert await db.value("SELECT count(*) FROM t") == reported
    async with db.transaction():
        with pytest.raises(RuntimeError, match="do not nest"):
            await db.transaction().__aenter__()


async def test_bookkeeping_is_saved_by_the_close(pair):
    one, other = pair
    one.run_soon("INSERT INTO t VALUES (?, '', 0)", 5)
    await one.aclose()
    assert await other.value("SELECT n FROM t") == 5
