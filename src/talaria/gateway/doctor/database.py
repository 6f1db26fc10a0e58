"""The database, looked at without upgrading it."""

import asyncio
import json
from contextlib import aclosing
from dataclasses import dataclass, field

from talaria.adapters.backup import sqlite_file
from talaria.adapters.backup.databases import versions_of
from talaria.adapters.databases.opening import open_database
from talaria.config.home import Home
from talaria.config.loading import Config
from talaria.core.conversation.platforms import Health
from talaria.core.store import marks, people, schema
from talaria.gateway.doctor.findings import Finding, attempt


@dataclass
class Stored:
    """What other checks want to know from the database."""

    readable: bool = False
    models: dict[str, str] = field(default_factory=dict)  # chosen with `/model`, by profile
    platforms: dict[str, Health] = field(default_factory=dict)  # as a gateway last reported
    owners: list[str] = field(default_factory=list)  # their identities


async def examine(home: Home, config: Config | None, stored: Stored) -> Finding:
    """With no settings to go by, it looks at the home's own file."""
    if config and config().database_url:
        remedy = "Check database_url, and that the server is running."
        return await attempt("database", _postgres(config, stored), remedy)
    if not home.database.exists():
        stored.readable = True
        return Finding("database", "skipped", "There is none yet; the first start makes it.")
    made = sorted(home.backups.glob("*.tar.gz"), key=lambda path: path.stat().st_mtime)
    remedy = (
        f"If it is damaged, stop Talaria and run `talaria restore {made[-1] if made else 'FILE'}`."
    )
    return await attempt("database", _sqlite(home, config, stored), remedy, seconds=None)


async def _sqlite(home: Home, config: Config | None, stored: Stored) -> Finding:
    versions = await asyncio.to_thread(sqlite_file.verify, home.database)
    size = home.database.stat().st_size / 1e6
    finding = _judged(f"SQLite, {size:.1f} MB, passes its integrity check", versions)
    if config and versions and finding.state != "failed":
        await _read(config, stored)
    return finding


async def _postgres(config: Config, stored: Stored) -> Finding:
    async with aclosing(await open_database(config)) as db:
        versions = await versions_of(db)
    finding = _judged("PostgreSQL answers", versions)
    stored.readable = not versions  # an empty one holds no surprises
    if versions and finding.state != "failed":
        await _read(config, stored)
    return finding


def _judged(detail: str, versions: set[int]) -> Finding:
    known = schema.known_versions()
    if versions - known:
        remedy = "Upgrade this Talaria, or restore the backup made before that upgrade."
        return Finding("database", "failed", f"{detail}, but a newer Talaria wrote it.", remedy)
    behind = "; the next start brings its tables up to date" if known - versions else ""
    return Finding("database", "ok", f"{detail}{behind}.")


async def _read(config: Config, stored: Stored) -> None:
    async with aclosing(await open_database(config)) as db:
        stored.models = await marks.under(db, "model")
        reports = await marks.under(db, "platform")
        stored.platforms = {name: Health(**json.loads(text)) for name, text in reports.items()}
        stored.owners = [i.id for owner in await people.owners(db) for i in owner.identities]
    stored.readable = True
