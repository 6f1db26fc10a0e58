"""Workspaces follow their audiences: erased when one is forgotten, merged when two become one."""

import asyncio
import os
import re
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import structlog

from talaria.config.loading import Config
from talaria.core.clock import DAY, HOUR, MINUTE, Clock
from talaria.core.errors import Invalid
from talaria.core.ports import Database, Dispatcher, Queue, Transaction
from talaria.core.store import workspaces as store
from talaria.core.store.workspaces import Chore
from talaria.core.tools.file_view import FileView
from talaria.core.tools.workspaces import ATTACHMENTS, Workspace
from talaria.core.turn import Session
from talaria.core.types import person_audience

QUEUE = "workspaces"
ALL = "all"  # one key, since an erasure has to come after the move before it

_ATTACHMENT_FOLDER = re.compile(rf"{ATTACHMENTS}(-[0-9a-f]{{8}})*")  # a merge adds such endings

log = structlog.get_logger()


class WorkspaceChores:
    def __init__(
        self, root: Path, config: Config, db: Database, dispatcher: Dispatcher, clock: Clock
    ) -> None:
        self._root = root
        self._config = config
        self._clock = clock
        self._expired_at = 0.0
        self._db = db
        self._dispatcher = dispatcher
        self.queue = Queue(QUEUE, self._drain, self._due, sweep_seconds=5 * MINUTE)

    async def person_forgotten(self, tx: Transaction, person_id: str) -> None:
        self._add(tx, Chore(person_audience(person_id)))

    async def audience_moved(self, tx: Transaction, old: str, new: str) -> None:
        if old != new:
            self._add(tx, Chore(old, moves_to=new))

    async def session_ended(self, tx: Transaction, session: Session) -> None:
        if session.private:
            self._add(tx, Chore(session.audience, session.id))

    def _add(self, tx: Transaction, chore: Chore) -> None:
        store.add_chore(tx, chore)
        self._dispatcher.wake(tx, QUEUE, ALL)

    async def _due(self) -> Sequence[str]:
        return [ALL] if self._expiry_is_due() or await store.open_chores(self._db) else []

    def _expiry_is_due(self) -> bool:
        limited = any(
            self._config(name).retention.attachment_days for name in self._config.profiles
        )
        return limited and self._clock.now() - self._expired_at > HOUR

    async def _drain(self, _: str) -> None:
        held_up: set[str] = set()  # audiences whose later chores must not overtake a failed one
        for chore in await store.open_chores(self._db):
            audiences = {chore.audience, chore.moves_to or chore.audience}
            if audiences & held_up:
                held_up |= audiences
                continue
            try:
                await asyncio.to_thread(self._carry_out, chore)
            except OSError as error:
                log.warning("workspace left for later", audience=chore.audience, error=str(error))
                held_up |= audiences
                continue
            async with self._db.transaction() as tx:
                store.finish_chore(tx, chore)
        if self._expiry_is_due():
            self._expired_at = self._clock.now()
            await asyncio.to_thread(self._expire_attachments)

    def _expire_attachments(self) -> None:
        for profile in self._config.profiles:
            if days := self._config(profile).retention.attachment_days:
                folder = self._root / profile
                for root in (*folder.glob("*/"), *folder.glob("*/private/*/")):
                    _expire(Workspace(root), self._clock.now() - days * DAY)

    def _carry_out(self, chore: Chore) -> None:
        for profile in self._root.glob("*/"):
            workspace = Workspace.of(profile, chore.audience)
            if chore.session_id:
                workspace = workspace.private(chore.session_id)
            if not workspace.root.exists():
                continue
            if chore.moves_to:
                _merge(workspace, Workspace.of(profile, chore.moves_to))
            _erase(workspace.root)


def _merge(old: Workspace, new: Workspace) -> None:
    """Only top-level names move, so a link made by a command is never followed."""
    new.create()
    if old.holds_outside:
        new.mark_outside()
    for part in ("files", "tmp", "private"):
        (new.root / part).mkdir(exist_ok=True)
        for entry in list((old.root / part).glob("*")):
            target = new.root / part / entry.name
            if os.path.lexists(target):
                target = target.with_stem(f"{target.stem}-{secrets.token_hex(4)}")
            entry.rename(target)


def _expire(workspace: Workspace, before: float) -> None:
    files = FileView(workspace.mounts)
    names = (entry.name for entry in (workspace.root / "files").glob(f"{ATTACHMENTS}*"))
    for name in filter(_ATTACHMENT_FOLDER.fullmatch, names):
        with suppress(Invalid):  # it has gone meanwhile
            for path in files.walk(name):
                if (status := files.status(path)) and status.st_mtime < before:
                    files.delete(path)


def _erase(root: Path) -> None:
    """Every folder is first lifted to the top, since `rmtree` fails on a deep tree."""
    waiting = [root]
    while waiting:
        for entry in list(waiting.pop().iterdir()):
            if not entry.is_symlink() and entry.is_dir():
                entry.chmod(0o700)  # some programs leave their folders read-only
                waiting.append(entry.rename(root / secrets.token_hex(8)))
    shutil.rmtree(root)
