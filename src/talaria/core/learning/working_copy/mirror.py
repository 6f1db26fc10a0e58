"""Keeps one folder and the ledger in step, by a three-way merge with what was last written.

A write is recorded as intended before it is made, and as made once it is seen on disk. So a crash
at any point is told apart from a hand edit, and several processes can share a home.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from uuid import uuid4

import structlog

from talaria.config import locks
from talaria.config.home import read_text, write_atomically
from talaria.config.settings import Settings
from talaria.core.classes import valueclass
from talaria.core.knowledge.lessons import Kind
from talaria.core.knowledge.library import Library
from talaria.core.learning.ledger import Ledger
from talaria.core.learning.proposal import Change, Proposal
from talaria.core.learning.working_copy.survey import Survey
from talaria.core.masking import Masker
from talaria.core.ports import Database, Transaction
from talaria.core.store import copies
from talaria.core.store.copies import Copy
from talaria.core.types import SHARED

log = structlog.get_logger()

MAX_PASSES = 4  # a file that never stops changing must not hold up a turn
LOCK_SECONDS = 30


@valueclass
class Site:
    """One profile's folder in one home."""

    profile: str
    folder: Path
    settings: Settings
    mask: Masker
    db: Database
    library: Library
    ledger: Ledger


class Mirror(ABC):
    kind: Kind

    def __init__(self, site: Site, root: Path, others: Sequence[Path] = ()) -> None:
        self.site = site
        self.root = root
        self.survey = Survey([root, *others])
        self.problems: dict[str, str] = {}
        """What could not be taken in, by path. It stays on disk as it is."""
        self._lock = asyncio.Lock()
        self._touched: set[str] = set()
        self._version = -1  # of the ledger, when the two last agreed
        self._key = ""
        self._stuck = False

    async def sync(self, *, thorough: bool = False) -> None:
        """A thorough one looks even if the kernel reported nothing, as on a network mount."""
        async with self._lock:
            if self._stuck and not thorough:
                return
            try:
                await self._sync(thorough)
                self._stuck = False
            except OSError as error:
                self._stuck = True
                log.warning(
                    "Files are behind the database", folder=str(self.root), error=str(error)
                )

    @abstractmethod
    async def reconcile(self, touched: set[str], known: Mapping[str, Copy], since: int) -> bool:
        """Merge the touched files and what the ledger changed since that version.

        Says whether it wrote anything. `since` is -1 when everything has to be compared.
        """

    def remember(self, tx: Transaction, path: str, old: Copy | None, new: Copy) -> None:
        if new != (old or Copy()):
            copies.save(tx, self._key, self.kind, path, new)

    def complain(self, path: str, problem: str) -> None:
        if problem and self.problems.get(path) != problem:
            log.warning("A file was not taken in", path=str(self.root / path), problem=problem)
        self.problems.pop(path, None)
        self.problems |= {path: problem} if problem else {}

    def hand_edit(self, changes: Sequence[Change], audience: str = SHARED) -> Proposal:
        return Proposal(
            self.site.profile,
            audience,
            self.kind,
            tuple(changes),
            origin="human",
            author="a person at the files",
            reason="Edited by hand",
            route="stage-memory" if self.kind == "memory" else "stage-skill",
        )

    async def _sync(self, thorough: bool) -> None:
        site = self.site
        behind = self._version != await site.library.version(site.profile, self.kind)
        if thorough or not self.survey.quiet():
            self._touched |= await asyncio.to_thread(self._look)
        if not behind and not self._touched:
            return
        async with locks.waiting(site.folder / f".{self.root.name}.lock", LOCK_SECONDS):
            key = await asyncio.to_thread(self._read_key)
            if key != self._key:
                self._key, self._version = key, -1
            for _ in range(MAX_PASSES):
                await site.library.refresh(site.profile)
                version = await site.library.version(site.profile, self.kind)
                known = await copies.load(site.db, key, self.kind)
                wrote = await self.reconcile(self._touched, known, self._version)
                self._version, self._touched = version, set()
                if wrote:
                    self._touched = await asyncio.to_thread(self._look)
                elif version == await site.library.version(site.profile, self.kind):
                    return

    def _look(self) -> set[str]:
        self.root.mkdir(parents=True, exist_ok=True)
        return self.survey.changed()

    def _read_key(self) -> str:
        """It lives among the files. If they are lost, so is it, and they are written afresh.

        A copy of the folder has another inode, so it does not pass for the original.
        """
        path = self.root / ".working-copy"
        if not (key := read_text(path).strip()):
            write_atomically(path, (key := uuid4().hex).encode())
        return f"{self.site.profile} {key} {path.stat().st_ino}"
