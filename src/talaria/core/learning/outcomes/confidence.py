"""The catalogue's view of how each skill has done, kept in memory so that ranking reads nothing."""

from dataclasses import field

from talaria.core.classes import serviceclass
from talaria.core.clock import MINUTE, Clock
from talaria.core.knowledge.lessons import Skill
from talaria.core.ports import Reader, Transaction
from talaria.core.store import outcomes
from talaria.core.store.outcomes import PastTurn

FRESH_FOR = MINUTE  # a verdict that another process took counts within this


@serviceclass
class Confidence:
    db: Reader
    clock: Clock
    _counts: dict[str, dict[str, tuple[int, int]]] = field(default_factory=dict)
    _read_at: dict[str, float] = field(default_factory=dict)

    def of(self, skill: Skill) -> float:
        """The rule of succession: a half with no verdicts, and never quite 0 or 1."""
        by_digest = self._counts.get(skill.id)
        good, judged = by_digest.get(skill.digest, (0, 0)) if by_digest else (0, 0)
        return (good + 1) / (judged + 2)

    async def refresh(self, profile: str) -> None:
        now = self.clock.now()
        if now - self._read_at.get(profile, 0) < FRESH_FOR:
            return
        self._read_at[profile] = now
        self._counts |= await outcomes.verdict_counts(self.db, profile)

    async def expire(self, tx: Transaction, past: PastTurn) -> None:
        tx.after_commit(lambda: self._read_at.pop(past.profile, None))
