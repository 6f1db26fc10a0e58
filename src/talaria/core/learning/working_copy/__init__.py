"""The files that people may edit. The database is the truth, and a hand edit is a revision."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import field

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.knowledge.lessons import Kind
from talaria.core.knowledge.library import Library
from talaria.core.learning.ledger import Ledger
from talaria.core.learning.working_copy.memory_files import MemoryFiles, path_of
from talaria.core.learning.working_copy.mirror import Mirror, Site
from talaria.core.learning.working_copy.skill_folders import SkillFolders
from talaria.core.masking import Masker
from talaria.core.ports import Database, Transaction
from talaria.core.types import SHARED, Role, Scope


@serviceclass
class WorkingCopy:
    config: Config
    mask: Masker
    db: Database
    library: Library
    ledger: Ledger
    _mirrors: dict[str, dict[Kind, Mirror]] = field(default_factory=dict)

    async def sync(self, profile: str, *, thorough: bool = False) -> None:
        """When nothing has changed, it costs one small read and two system calls."""
        await self.library.refresh(profile)
        for mirror in self._of(profile).values():
            await mirror.sync(thorough=thorough)

    @asynccontextmanager
    async def transaction(self, profile: str) -> AsyncIterator[Transaction]:
        """One that starts from the latest hand edits, and ends with the files written."""
        await self.sync(profile)
        async with self.db.transaction() as tx:
            yield tx
        await self.sync(profile)

    def problems(self, scope: Scope, kind: Kind) -> dict[str, str]:
        """What could not be taken in, by path, as far as it is this scope's business."""
        problems = self._of(scope.profile)[kind].problems
        owner = scope.person.role is Role.OWNER and scope.room is None
        if kind == "skill":
            return dict(problems) if owner else {}
        paths = [path_of(scope.audience), *([path_of(SHARED)] if owner else [])]
        return {path: problems[path] for path in paths if path in problems}

    def close(self) -> None:
        for mirrors in self._mirrors.values():
            for mirror in mirrors.values():
                mirror.survey.close()

    def _of(self, profile: str) -> dict[Kind, Mirror]:
        if profile not in self._mirrors:
            folder, settings = self.config.home.profile(profile), self.config(profile)
            site = Site(profile, folder, settings, self.mask, self.db, self.library, self.ledger)
            self._mirrors[profile] = {"memory": MemoryFiles(site), "skill": SkillFolders(site)}
        return self._mirrors[profile]
