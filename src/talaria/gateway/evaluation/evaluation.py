"""Plays the rounds of one evaluation."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import field

from talaria.config.home import DEFAULT_PROFILE
from talaria.config.settings import Settings
from talaria.core.classes import serviceclass
from talaria.core.errors import Refused
from talaria.gateway.evaluation.report import Report
from talaria.gateway.evaluation.rounds import Plan, Round, play
from talaria.gateway.evaluation.stage import Stage, staged
from talaria.gateway.evaluation.world import World

MOST_OUTAGES = 3  # in a row; then the rest is not tried


@serviceclass
class Evaluation:
    plans: Sequence[Plan]
    tell: Callable[[str], None]
    _model: str = ""
    _rounds: dict[Plan, Round] = field(default_factory=dict)
    _outages: list[str] = field(default_factory=list)

    async def run(self, settings: Settings, parallel: int) -> None:
        worlds = {name: world for plan in self.plans for name, world in plan.worlds().items()}
        async with staged(settings, worlds) as stage:
            model = await stage.app.models.describe(DEFAULT_PROFILE)
            if not model.calls_tools:
                raise Refused(f"{model.name} cannot call tools, and every task needs them.")
            self._model = model.name
            self.tell(f"Playing {len(self.plans)} rounds on {model.name}. Ctrl-C reports so far.")
            waiting = list(reversed(self.plans))
            async with asyncio.TaskGroup() as players:
                for _ in range(parallel):
                    players.create_task(self._work(stage, worlds, waiting))

    def report(self) -> Report:
        rounds = [self._rounds[plan] for plan in self.plans if plan in self._rounds]
        if not rounds:
            raise Refused(" ".join(["No round was finished.", *self._outages[-1:]]))
        return Report(self._model, self.plans[0].seed, rounds, len(self.plans) - len(rounds))

    async def _work(self, stage: Stage, worlds: dict[str, World], waiting: list[Plan]) -> None:
        while waiting and len(self._outages) < MOST_OUTAGES:
            plan = waiting.pop()
            try:
                self._rounds[plan] = await play(stage, plan, worlds)
            except Refused as error:
                self._outages.append(str(error))
                self.tell(f"{plan.family}: left out. {error}")
            else:
                self._outages.clear()
                self.tell(f"{plan.family}: done ({len(self._rounds)} of {len(self.plans)})")
