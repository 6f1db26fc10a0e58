"""One round: a task done cold, a lesson, and a second task with that lesson and without."""

import asyncio
from contextlib import aclosing
from random import Random

from talaria.adapters.chat.local.events import Ended
from talaria.core.classes import valueclass
from talaria.core.conversation.failures import got_stuck
from talaria.core.errors import Refused
from talaria.core.ids import new_id
from talaria.core.learning.proposal import MODELS
from talaria.core.parts import Context
from talaria.core.store import conversations, lessons, messages, outcomes, reviews, usage
from talaria.core.store.usage import Payer
from talaria.core.types import SHARED, Place
from talaria.gateway.evaluation.families import FAMILIES
from talaria.gateway.evaluation.stage import Stage
from talaria.gateway.evaluation.world import HOW_TO_ANSWER, Task, World
from talaria.gateway.features import web

LOOK_SECONDS = 0.05


@valueclass
class Run:
    solved: bool
    calls: int
    tokens: int
    seconds: float
    used_skill: bool


@valueclass
class Round:
    family: str
    repeat: int
    cold: Run  # the first task
    off: Run  # the second task, by an assistant that has seen nothing
    on: Run  # the second task, by the one that did the first and learned from it
    skills: int  # that it learned
    learning_tokens: int


@valueclass
class Plan:
    family: str
    repeat: int
    seed: int

    @property
    def profiles(self) -> tuple[str, str]:
        """The learner's and the other's. They show in addresses, so neither says which it is."""
        return f"{self.family}-{self.repeat}a", f"{self.family}-{self.repeat}b"

    def worlds(self) -> dict[str, World]:
        """Alike, and apart, so that what one changes the other does not see."""
        seed = f"{self.seed} {self.family} {self.repeat}"
        return {profile: FAMILIES[self.family](Random(seed)) for profile in self.profiles}


async def play(stage: Stage, plan: Plan, worlds: dict[str, World]) -> Round:
    """Raises `Refused` if the model's server fails, since that says nothing of learning."""
    learner, other = (_Assistant(stage, profile) for profile in plan.profiles)
    first, second = worlds[learner.profile].tasks
    cold = await learner.attempt(first)
    before = await learner.spent()
    skills = await learner.learn()
    learning_tokens = await learner.spent() - before
    on = await learner.attempt(second)
    off = await other.attempt(worlds[other.profile].tasks[1])
    return Round(plan.family, plan.repeat, cold, off, on, skills, learning_tokens)


class _Assistant:
    """One profile, spoken to as its owner would at the terminal."""

    def __init__(self, stage: Stage, profile: str) -> None:
        self._app, self._url = stage.app, f"{stage.url}/{profile}/"
        self._place = Place("terminal", profile)
        self.profile = profile

    async def attempt(self, task: Task) -> Run:
        db, before = self._app.db, await self.spent()
        await self._say(f"{task.question.format(url=self._url)} {HOW_TO_ANSWER}")
        session = await self._session()
        past, last = await outcomes.last_ended(db, session), (await messages.live(db, session))[-1]
        assert past and past.ended_at
        if isinstance(why := last.parts[0], Context) and not got_stuck(last):
            raise Refused(why.text)
        return Run(
            solved=past.state == "finished" and task.solved_by(last.text),
            calls=sum(len(step.calls) for step in await outcomes.steps_of(db, past)),
            tokens=await self.spent() - before,
            seconds=past.ended_at - past.started_at,
            used_skill=bool(await outcomes.used_in(db, [past.id])),
        )

    async def learn(self) -> int:
        """Returns how many skills. The conversation is erased, so only lessons carry over."""
        app, session_id = self._app, await self._session()
        await self._say("/learn")
        while await reviews.learn_request(app.db, session_id):  # noqa: ASYNC110 - a row is the sign
            await asyncio.sleep(LOOK_SECONDS)
        for command in ("/skills approve all", "/memory approve all", "/new"):
            await self._say(command)
        async with app.db.transaction() as tx:
            if session := await conversations.session(tx, session_id):
                await app.sessions.erase(tx, session)
        skills = await lessons.skills(app.db, self.profile, SHARED)
        return sum(skill.origin in MODELS for skill in skills)

    async def spent(self) -> int:
        return (await usage.tokens_since(self._app.db, Payer(self.profile, "chat"), 0))[0]

    async def _say(self, text: str) -> None:
        desk, message_id = self._app.use(web.install), new_id()
        after = await desk.say(self._place, message_id, text)
        async with aclosing(desk.follow(self._place, after, message_id)) as happenings:
            async for happening in happenings:
                if isinstance(happening, Ended):
                    return

    async def _session(self) -> str:
        conversation = await conversations.get(self._app.db, self._place.key)
        assert conversation
        return conversation.session.id
