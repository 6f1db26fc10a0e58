"""SQLite: one writer, with the transactions that wait together sharing one commit."""

from talaria.adapters.databases.sqlite.connection import BUSY_SECONDS
from talaria.adapters.databases.sqlite.database import Sqlite

__all__ = ["BUSY_SECONDS", "Sqlite"]
