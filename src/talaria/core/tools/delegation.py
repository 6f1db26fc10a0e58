"""Subagents: turns within a turn, each with a history of its own and its parent's rights."""

import asyncio
from dataclasses import replace

from pydantic import Field

from talaria.core.classes import serviceclass
from talaria.core.conversation.agent import Agent
from talaria.core.conversation.journal import Journal
from talaria.core.conversation.progress import Progress
from talaria.core.errors import Invalid, OverBudget, Refused
from talaria.core.markup import shortened
from talaria.core.parts import Context, Message, Text
from talaria.core.ports import Database, Transaction
from talaria.core.store import conversations
from talaria.core.tools.registry import Arguments, Output, Tool
from talaria.core.turn import Session, Turn

DEADLINE = 1500
MOST_IN_A_TURN = 12
_BRIEF = Context("You are a subagent. Do this task alone, then report the result briefly.", "task")


class Task(Arguments):
    goal: str = Field(min_length=1)
    context: str = ""


class Delegated(Arguments):
    goal: str = ""
    context: str = ""
    tasks: list[Task] = Field(default_factory=list, fail_fast=True)


@serviceclass
class Delegation:
    db: Database
    agent: Agent

    @property
    def tool(self) -> Tool[Delegated]:
        description = (
            "Hand a goal, or several tasks to run side by side, to subagents that see only what you"
            " give them. For long work whose details you do not need."
        )
        return Tool("delegate_task", description, Delegated, self._run, deadline=DEADLINE)

    async def session_ended(self, tx: Transaction, session: Session) -> None:
        if session.private:
            for child in await conversations.of_audience(tx, session.audience):
                if child.conversation == _under(session):
                    await self.agent.sessions.erase(tx, child)

    async def _run(self, arguments: Delegated, turn: Turn) -> Output:
        limits = self.agent.config(turn.scope.profile).delegation
        if not arguments.tasks and not arguments.goal.strip():
            raise Invalid("Give `goal`, or `tasks`.")
        tasks = arguments.tasks or [Task(goal=arguments.goal, context=arguments.context)]
        if _depth(turn) >= limits.max_spawn_depth:
            raise Invalid(f"Subagents go {limits.max_spawn_depth} deep. Do this yourself.")
        if len(tasks) > limits.max_concurrent_children:
            raise Invalid(f"`tasks` takes at most {limits.max_concurrent_children} at once.")
        if turn.root.subagents + len(tasks) > MOST_IN_A_TURN:
            raise Invalid(f"One turn may start {MOST_IN_A_TURN} subagents.")
        turn.root.subagents += len(tasks)
        running = [asyncio.create_task(self._child(task, turn), name="subagent") for task in tasks]
        try:
            reports = await asyncio.gather(*running)
        finally:
            for child in running:
                child.cancel()
        text = "\n\n".join(f"Task {n}: {report.text}" for n, report in enumerate(reports, 1))
        return Output(text, any(r.outside for r in reports), all(r.failed for r in reports))

    async def _child(self, task: Task, parent: Turn) -> Output:
        sessions, own = self.agent.sessions, parent.session
        session = replace(
            sessions.new(parent.place, own.profile, own.audience),
            conversation=_under(parent.root.session),
            kind="subagent",
            private=own.private,
            title=shortened(task.goal, 60),
        )
        turn = replace(parent, session=session, origin="subagent", messages=[], parent=parent)
        journal = Journal(self.db, self.agent.clock, turn)
        async with self.db.transaction() as tx:
            conversations.add_session(tx, session)
        words = Text(f"{task.goal}\n\n{task.context}".strip())
        await journal.append(Message("user", (_BRIEF, words)))
        try:
            answer = await self.agent.run(journal, Progress(None, turn.place, self.agent.mask))
        except (Refused, OverBudget) as error:
            return Output(f"It failed. {error}", turn.holds_outside, failed=True)
        async with journal.transaction() as tx:
            await journal.add(tx, answer)
            await sessions.end_epoch(tx, turn.session)
        return Output(answer.text, turn.holds_outside)


def _under(session: Session) -> str:
    return f"subagent:{session.id}"


def _depth(turn: Turn) -> int:
    return 1 + _depth(turn.parent) if turn.parent else 0
