"""The source that a database's settings name."""

from importlib.util import find_spec

from talaria.adapters.sql.sqlite import SqliteSource
from talaria.config.loading import Config
from talaria.config.sections.tools import DatabaseSettings
from talaria.core.errors import NeedsOperator
from talaria.core.tools.ports import SqlSource

_OUR_OWN = "That is Talaria's own database, which holds everyone's private chats"


def source_of(config: Config, settings: DatabaseSettings) -> SqlSource:
    if settings.file:
        path, home = (config.home.root / settings.file).resolve(), config.home
        if path == home.database.resolve() or path.is_relative_to(home.backups.resolve()):
            raise NeedsOperator(_OUR_OWN)
        return SqliteSource(path, settings)
    if settings.url == config().database_url:
        raise NeedsOperator(_OUR_OWN)
    if not find_spec("psycopg"):
        raise NeedsOperator("PostgreSQL needs Talaria's `postgres` extra to be installed")
    from talaria.adapters.sql.postgres import PostgresSource

    return PostgresSource(settings)
