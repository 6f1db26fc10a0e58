"""A home as one file, and back again."""

import asyncio
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import structlog

from talaria.adapters.backup import databases, sqlite_file
from talaria.adapters.backup.packing import pack
from talaria.adapters.backup.unpacking import unpack
from talaria.adapters.databases.opening import open_database
from talaria.config.files import BadSettings
from talaria.config.home import Home, read_text
from talaria.config.loading import Config
from talaria.core.classes import valueclass
from talaria.core.clock import Clock
from talaria.core.errors import Invalid, Refused, StoreUnavailable
from talaria.core.store import schema
from talaria.gateway import instance

log = structlog.get_logger()

KEPT_BEFORE_MIGRATIONS = 3
SNAPSHOT_TRIES = 5
_ELSEWHERE = "TALARIA_DATABASE_URL outranks the address in the backup."
_LOCKS = "profiles/*/.*.lock"
_INSTANCE = ("gateway.json", "gateway.json.lock", "gateway.lock")
_STAYING = {"backups", "cache", "logs", "lost+found", *_INSTANCE}
"""What belongs to this machine: it is neither backed up nor replaced."""


@valueclass
class Restored:
    made_at: str
    former: Path | None  # where what the home held has gone
    on_server: bool  # its database went into PostgreSQL


async def back_up(config: Config, target: Path, clock: Clock) -> list[str]:
    """The target appears whole or not at all. Returns what could not be read."""
    home = config.home
    with _scratch(target.parent) as scratch:
        sources = await _snapshot(config, Home(scratch))
        for path in _movable(home):
            if not path.name.startswith(f"{home.database.name}-"):  # the snapshot includes its log
                sources.setdefault(path.name, path)
        made_at = datetime.fromtimestamp(clock.now(), UTC).isoformat(timespec="seconds")
        packed = scratch / "packed"
        avoid = [scratch, target, *home.root.glob(_LOCKS), *scratch.glob(_LOCKS)]
        unreadable = await asyncio.to_thread(pack, packed, sources, made_at, avoid)
        packed.replace(target)
    return unreadable


async def before_migration(config: Config, clock: Clock) -> None:
    folder = config.home.backups
    target = folder / f"before-migration-{_stamp(clock)}.tar.gz"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        await back_up(config, target, clock)
    except (OSError, StoreUnavailable) as error:
        raise Refused(f"The database was not upgraded, since its backup failed: {error}") from error
    log.info("A backup was made before the database is upgraded", file=str(target))
    for old in sorted(folder.glob("before-migration-*.tar.gz"))[:-KEPT_BEFORE_MIGRATIONS]:
        old.unlink(missing_ok=True)


def is_occupied(home: Home) -> bool:
    paths = _movable(home) if home.root.is_dir() else []
    return any(not inner.is_dir() for path in paths for inner in (path, *path.rglob("*")))


async def restore(source: Path, environ: Mapping[str, str], clock: Clock) -> Restored:
    """Nothing in the home changes until all of the backup has been checked."""
    home = Home.from_environment(environ)
    with instance.holding(home):
        home.backups.mkdir(mode=0o700, exist_ok=True)
        # Within the home, which may be a volume of its own, so that the last step only renames.
        with _scratch(home.backups) as scratch:
            staged = Home(scratch)
            try:
                manifest = await asyncio.to_thread(unpack, source, scratch)
                await asyncio.to_thread(_check, staged)
            except Invalid as error:
                raise Invalid(f"{source} {error}. Nothing was restored.") from None
            on_server = await _hand_to_server(staged, environ)
            former = home.backups / f"replaced-{_stamp(clock)}" if is_occupied(home) else None
            await asyncio.to_thread(_swap, home, staged, former or scratch / "cache")
    return Restored(manifest.made_at, former, on_server)


async def _snapshot(config: Config, copy: Home) -> dict[str, Path]:
    """The database and its working copy as of one instant, or a restore would see a hand edit."""
    profiles = config.home.root / "profiles"
    for _ in range(SNAPSHOT_TRIES):
        before = await asyncio.to_thread(_changes, profiles)
        copy.database.unlink(missing_ok=True)
        await asyncio.to_thread(shutil.rmtree, copy.root / profiles.name, ignore_errors=True)
        await _copy_database(config, copy.database)
        with suppress(shutil.Error):  # a file went meanwhile, or cannot be read
            await asyncio.to_thread(
                shutil.copytree, profiles, copy.root / profiles.name, symlinks=True
            )
            if await asyncio.to_thread(_changes, profiles) == before:
                return {path.name: path for path in _movable(copy)}
    # Files that are newer than the database lose nothing: the restored home takes them in.
    return {copy.database.name: copy.database}


async def _copy_database(config: Config, target: Path) -> None:
    if config().database_url:
        async with aclosing(await open_database(config)) as source:
            await databases.write_out(source, target)
    elif config.home.database.exists():
        await asyncio.to_thread(sqlite_file.snapshot, config.home.database, target)


async def _hand_to_server(staged: Home, environ: Mapping[str, str]) -> bool:
    """Fill the PostgreSQL database, if the restored settings name one."""
    try:
        config = Config({**environ, "TALARIA_HOME": str(staged.root)})
    except BadSettings:
        written = " ".join([read_text(staged.env), read_text(staged.config), *environ])
        if re.search(r"database.url", written, re.IGNORECASE):
            raise
        return False  # they can be mended afterwards
    if not (config().database_url and staged.database.exists()):
        return False
    async with aclosing(await open_database(config)) as target:
        try:
            await databases.read_in(staged.database, target)
        except Refused as error:
            raise Refused(f"Nothing was restored. {error} {_ELSEWHERE}") from None
    staged.database.unlink()
    return True


def _changes(folder: Path) -> dict[Path, int]:
    times = {}
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            times[path] = path.lstat().st_mtime_ns
    return times


def _check(staged: Home) -> None:
    if strays := _STAYING & {path.name for path in staged.root.iterdir()}:
        raise Invalid(f"holds {min(strays)!r}, which no Talaria backup does")
    if not staged.database.exists():
        return
    try:
        versions = sqlite_file.verify(staged.database)
    except StoreUnavailable as error:
        raise Invalid(f"is damaged. {str(error).rstrip('.')}") from error
    if newer := versions - schema.known_versions():
        raise Invalid(f"was made by a newer Talaria (schema {max(newer)}); upgrade this one")


def _swap(home: Home, staged: Home, aside: Path) -> None:
    moves = [(path, aside / path.name) for path in _movable(home)]
    moves += [(path, home.root / path.name) for path in _movable(staged)]
    aside.mkdir(mode=0o700)
    done: list[tuple[Path, Path]] = []
    try:
        for old, new in moves:
            old.rename(new)
            done.append((old, new))
    except OSError:
        for old, new in reversed(done):
            new.rename(old)
        aside.rmdir()
        raise


def _movable(home: Home) -> list[Path]:
    return sorted(path for path in home.root.iterdir() if path.name not in _STAYING)


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".talaria-", dir=parent) as folder:
        yield Path(folder)


def _stamp(clock: Clock) -> str:
    return datetime.fromtimestamp(clock.now(), UTC).strftime("%Y%m%d-%H%M%S.%f")[:-3]
