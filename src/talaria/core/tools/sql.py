"""`sql_query`."""

import asyncio
import csv
import io
from collections.abc import Callable

from pydantic import Field

from talaria.config.loading import Config
from talaria.config.sections.tools import DatabaseSettings
from talaria.core.errors import Invalid
from talaria.core.markup import counted, storable
from talaria.core.tools.access import Access
from talaria.core.tools.file_view import shown
from talaria.core.tools.ports import SqlSource, Table
from talaria.core.tools.registry import Arguments, Output, Tool
from talaria.core.tools.workspaces import Workspaces
from talaria.core.turn import Turn

MAX_AT_ONCE = 8
PREVIEW_CHARS = 1000
DEADLINE = 630  # past the longest `timeout` that a database can be given


class QueryArguments(Arguments):
    database: str
    query: str = Field("", description="leave out to list tables")
    save_to: str = Field("", description="workspace path for the CSV")


def sql_tool(
    config: Config,
    access: Access,
    workspaces: Workspaces,
    source_of: Callable[[DatabaseSettings], SqlSource],
) -> Tool[QueryArguments]:
    slots = asyncio.Semaphore(MAX_AT_ONCE)

    async def query(arguments: QueryArguments, turn: Turn) -> Output:
        databases = await access.usable(config(turn.scope.profile).databases, turn.scope)
        if arguments.database not in databases:
            choices = ", ".join(databases) or "none"
            raise Invalid(f"database: you cannot use {arguments.database!r}; you can use {choices}")
        if arguments.save_to:
            await workspaces.require_own(turn, arguments.save_to)
        source = source_of(databases[arguments.database])
        sql = storable(arguments.query).strip()
        try:
            async with slots:
                table = await (source.query(sql) if sql else source.schema())
        except Invalid as error:  # a database's complaint may quote what it holds
            return Output(f"Error: {error}", outside=True, failed=True)
        text = await asyncio.to_thread(_as_csv, table)
        summary = counted(len(table.rows), "row")
        if table.more:
            summary += ", and more that the limit left out: filter or aggregate"
        if arguments.save_to:
            await workspaces.save(turn, arguments.save_to, text.encode())
            summary, text = f"{summary}; saved as {shown(arguments.save_to)}", text[:PREVIEW_CHARS]
        return Output(f"[{summary}]\n{text}", outside=True)

    description = "Run a read-only SQL query on a named database. Returns CSV."
    return Tool("sql_query", description, QueryArguments, query, read_only=True, deadline=DEADLINE)


def _as_csv(table: Table) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table.columns)
    writer.writerows(table.rows)
    return storable(text.getvalue())
