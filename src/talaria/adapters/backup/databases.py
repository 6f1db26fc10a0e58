"""A backup holds a PostgreSQL database as a SQLite file, so it needs none of the server's tools."""

from contextlib import aclosing
from pathlib import Path

from talaria.adapters.databases.catalogue import catalogue_of
from talaria.adapters.databases.copying import copy_database
from talaria.adapters.databases.sqlite import Sqlite
from talaria.core.errors import Refused
from talaria.core.ports import Database
from talaria.core.store import schema


async def versions_of(db: Database) -> set[int]:
    begun = "migrations" in await catalogue_of(db).names(db)
    return await schema.applied_versions(db) if begun else set()


async def write_out(source: Database, file: Path) -> None:
    """The file gets the source's own schema, which is an older one before a migration."""
    versions = await versions_of(source)
    if versions - schema.known_versions():
        raise Refused("The database was written by a newer Talaria; back it up with that one.")
    async with aclosing(await Sqlite.open(file)) as copy:
        await schema.migrate(copy, only=versions)
        await copy_database(source, copy)


async def read_in(file: Path, target: Database) -> None:
    async with aclosing(await Sqlite.open(file)) as copy:
        await schema.migrate(copy)
        await schema.migrate(target)
        await copy_database(copy, target)
