"""Lessons follow their audience when it is merged into another, or forgotten."""

from collections.abc import Callable
from dataclasses import replace

from talaria.core.classes import serviceclass
from talaria.core.knowledge.library import Library
from talaria.core.learning.ledger import Withdraw
from talaria.core.ports import Transaction
from talaria.core.store import lessons, proposals
from talaria.core.types import SHARED, person_audience


@serviceclass
class Audiences:
    library: Library
    withdraw: Withdraw
    write_files: Callable[[Transaction, str], None]

    async def moved(self, tx: Transaction, old: str, new: str) -> None:
        """An entry that both hold is kept once. Of two skills with one name, one is archived."""
        for profile in await lessons.profiles_of(tx, old):
            entries = await lessons.entries(tx, profile, new)
            texts = {entry.text for entry in entries}
            last = max((entry.content.position for entry in entries), default=0)
            for entry in await lessons.entries(tx, profile, old):
                fact = replace(entry.content, position=last + entry.content.position)
                if entry.text in texts:
                    lessons.delete(tx, entry.id)
                else:
                    lessons.put(tx, profile, new, entry.id, fact, entry.revision, entry.created_at)
            taken = {
                s.name for s in await lessons.skills(tx, profile, new) if s.state != "archived"
            }
            for skill in await lessons.skills(tx, profile, old):
                package = skill.content
                package = replace(package, standing="archived") if skill.name in taken else package
                lessons.put(tx, profile, new, skill.id, package, skill.revision, skill.created_at)
            self._changed(tx, profile, old, new)
        proposals.move(tx, old, new)

    async def forgotten(self, tx: Transaction, person_id: str) -> None:
        audience = person_audience(person_id)
        for profile in await lessons.profiles_of(tx, audience):
            entries = await lessons.entries(tx, profile, audience)
            skills = await lessons.skills(tx, profile, audience)
            for id_ in [entry.id for entry in entries] + [skill.id for skill in skills]:
                lessons.delete(tx, id_)
            if any(entry.content.everywhere for entry in entries):
                await self.withdraw(tx, profile, SHARED)
            self._changed(tx, profile, audience)
        await proposals.erase(tx, person_id, audience, "someone since forgotten")

    def _changed(self, tx: Transaction, profile: str, *audiences: str) -> None:
        for audience in audiences:
            self.library.changed(tx, profile, audience, "memory")
            self.library.changed(tx, profile, audience, "skill")
        self.write_files(tx, profile)
