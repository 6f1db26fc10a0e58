"""An SQLite file. Each query has a process of its own, where it can be capped and ended."""

import asyncio
from pathlib import Path

from talaria.adapters.child import run_child
from talaria.config.sections.tools import DatabaseSettings
from talaria.core.errors import Invalid, NeedsOperator
from talaria.core.tools.ports import Table

_SCHEMA = """
    SELECT m.name AS "table", group_concat(trim(c.name || ' ' || c.type), ', ') AS columns
    FROM sqlite_master m, pragma_table_info(m.name) c
    WHERE m.type IN ('table', 'view') AND m.name NOT GLOB 'sqlite_*' GROUP BY m.name
"""


class SqliteSource:
    def __init__(self, path: Path, settings: DatabaseSettings) -> None:
        self._path = path
        self._settings = settings

    async def schema(self) -> Table:
        return await self.query(_SCHEMA)

    async def query(self, sql: str) -> Table:
        seconds, max_rows = self._settings.timeout, self._settings.max_rows
        request = {"uri": self._path.as_uri(), "sql": sql, "seconds": seconds, "max_rows": max_rows}
        try:
            async with asyncio.timeout(seconds):
                answer = await run_child("sql.sqlite_query", request, b"")
        except TimeoutError:
            raise Invalid(f"query: it ran for more than {seconds:g} s") from None
        except Invalid as error:
            raise Invalid(f"query: {error}") from None
        if "unopened" in answer:
            raise NeedsOperator(f"The database cannot be opened: {answer['unopened']}")
        return Table(**answer)
