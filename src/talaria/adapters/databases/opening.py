"""The database that the settings name."""

from talaria.adapters.databases.sqlite import Sqlite
from talaria.config.loading import Config
from talaria.core.ports import Database


async def open_database(config: Config) -> Database:
    return await Sqlite.open(config.home.database)
