"""Runs a trial: each case on both sides, while the budget lasts."""

from collections.abc import Sequence

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.errors import ContextOverflow, OverBudget, Refused
from talaria.core.learning.outcomes.record import Cost
from talaria.core.learning.proposal import Proposal
from talaria.core.learning.trials.cases import Case, Recording
from talaria.core.learning.trials.contest import Contest, Side, proposed
from talaria.core.learning.trials.judge import judged
from talaria.core.learning.trials.replay import Purse, Replayer, Shelf
from talaria.core.learning.trials.result import Mark, Result, Score
from talaria.core.ports import Database, Transaction
from talaria.core.store import trials
from talaria.core.store.usage import Payer
from talaria.core.turn import Turn
from talaria.core.types import Scope

MOST_CASES = 5

Played = tuple[Mark, Cost]


@serviceclass
class Trials:
    db: Database
    config: Config
    replayer: Replayer

    async def run(self, asker: Turn, contest: Contest, cases: Sequence[Case]) -> Result:
        """A case counts only once both sides have played it."""
        limit = self.config(asker.scope.profile).budget.trial_tokens
        purse = Purse(self.replayer.executor.models, Payer.of(asker), limit)
        pooled = {key: got for case in reversed(cases) for key, got in case.recording.items()}
        sides, cut_short = (contest.old, contest.new), ""
        rounds: list[list[Played]] = []
        for case in _distinct(cases)[:MOST_CASES]:
            recording = pooled | dict(case.recording)
            try:
                rounds.append(
                    [await self._play(asker, contest, s, case, recording, purse) for s in sides]
                )
            except (OverBudget, Refused, ContextOverflow) as error:
                if not rounds:
                    raise
                cut_short = str(error)
                break
        old, new = (
            Score.of(side.label, [mark for mark, _ in played], [cost for _, cost in played])
            for side, played in zip(sides, zip(*rounds, strict=True), strict=True)
        )
        return Result(contest.skill.name, len(rounds), old, new, purse.spent, cut_short)

    async def annotation(self, scope: Scope, proposal: Proposal) -> str:
        """A trial counts for the very text that was tried, so an amendment needs a new one."""
        skills = filter(None, (proposed(proposal, change) for change in proposal.changes))
        results = [await trials.result_of(self.db, scope, skill) for skill in skills]
        if results and not any(results) and proposal.open:
            return f"`/skills trial {proposal.id}` tries it on past requests."
        return "\n\n".join(str(result) for result in results if result)

    async def audience_moved(self, tx: Transaction, old: str, new: str) -> None:
        trials.move(tx, old, new)

    async def person_forgotten(self, tx: Transaction, person_id: str) -> None:
        trials.erase(tx, person_id)

    async def _play(
        self, asker: Turn, contest: Contest, side: Side, case: Case, known: Recording, purse: Purse
    ) -> Played:
        shelf = Shelf(self.replayer.skills, contest.skill.name, side.skill)
        replay = await self.replayer.replay(asker, case, known, shelf, purse)
        return await judged(case, replay, purse), replay.cost


def _distinct(cases: Sequence[Case]) -> list[Case]:
    """A job asks the same every day, and once is enough."""
    first: dict[str, Case] = {}
    for case in cases:
        first.setdefault(case.asked, case)
    return list(first.values())
