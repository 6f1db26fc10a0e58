"""The `memory` tool."""

import re
from typing import Literal

from pydantic import Field

from talaria.core.classes import serviceclass
from talaria.core.errors import Invalid
from talaria.core.ids import new_id
from talaria.core.knowledge.lessons import Fact
from talaria.core.knowledge.library import Library
from talaria.core.knowledge.memory_prompt import SAVED
from talaria.core.learning.cards import whose
from talaria.core.learning.memory import Memory, NoRoom, Operation
from talaria.core.learning.proposal import Proposal
from talaria.core.learning.routing import is_procedure
from talaria.core.learning.skill_writer import Request, SkillWriter
from talaria.core.markup import shortened
from talaria.core.tools.registry import Arguments, Output, Tool
from talaria.core.turn import Turn
from talaria.core.types import SHARED

MAX_OPERATIONS = 100

Action = Literal["add", "replace", "remove"]


class Step(Arguments):
    action: Action
    content: str | None = None
    old_text: str | None = None


class MemoryArguments(Arguments):
    target: Literal["memory", "user"]
    action: Action | None = None
    content: str | None = None
    old_text: str | None = Field(None, description="Unique part of the entry to change")
    operations: list[Step] | None = Field(
        None, description="Several at once; all or nothing", fail_fast=True
    )
    reason: str | None = None


@serviceclass
class MemoryTool:
    library: Library
    memory: Memory
    skills: SkillWriter

    @property
    def tool(self) -> Tool[MemoryArguments]:
        description = (
            "Save, replace or remove a lasting fact: one short statement an entry. target `user`"
            " is about the speaker (in a group, name them); `memory` is about the work."
        )
        return Tool("memory", description, MemoryArguments, self.run)

    async def run(self, arguments: MemoryArguments, turn: Turn) -> Output:
        operations, reason = _operations(arguments), arguments.reason or ""
        first, *others = operations
        if not others and first.action == "add" and is_procedure(first.content):
            name, text = _as_skill(first.content)
            proposal = await self.skills.create(Request(turn, name, reason), text)
            return outcome(proposal, f"That is a procedure, so it became the skill {name}.")
        try:
            shared = arguments.target == "memory"
            proposal = await self.memory.write(turn, operations, shared=shared, reason=reason)
        except NoRoom as full:
            advice = await self._merge_advice(turn, full.audience)
            return Output(f"Error: {full} {advice}", failed=True)
        facts = [change.after for change in proposal.changes if isinstance(change.after, Fact)]
        if proposal.state == "applied" and any(fact.overflow for fact in facts):
            advice = await self._merge_advice(turn, proposal.audience)
            note = "Memory is full, so it is only a note, recalled when it matches."
            return outcome(proposal, f"{note} {advice}")
        return outcome(proposal)

    async def _merge_advice(self, turn: Turn, audience: str) -> str:
        book = await self.library.book(turn.scope.profile, audience)
        entries = "\n".join(f"[{entry.id}] {entry.text}" for entry in book.entries)
        return (
            "To make room, merge or shorten these entries and add the fact again, all in one call"
            f" with `operations`. Try once at most. {book.size}/{book.limit} used:\n{entries}"
        )


def outcome(proposal: Proposal, more: str = "") -> Output:
    """What really happened, so that the model claims no more."""
    where = whose(proposal.audience, proposal.kind).replace("your", "this person's")
    if proposal.kind == "memory" and proposal.audience != SHARED:
        where += ", which nobody else sees"
    said = {
        "applied": f"{SAVED} {where} ({proposal.id}).",
        "pending": f"Not saved yet ({proposal.id}): {proposal.remark}. A person has been asked.",
        "held": f"Not saved (needs-more-evidence): {proposal.remark}. It is held until seen again.",
        "refused": f"Not saved ({proposal.route}): {proposal.remark}.",
        "superseded": "That cancels the waiting change, so it was withdrawn.",
    }[proposal.state]
    return Output(f"{said} {more}".strip(), failed=proposal.state == "refused")


def _operations(arguments: MemoryArguments) -> list[Operation]:
    steps = arguments.operations or []
    if not steps and (arguments.action or arguments.content):
        action = arguments.action or ("replace" if arguments.old_text else "add")
        steps = [Step(action=action, content=arguments.content, old_text=arguments.old_text)]
    if not 0 < len(steps) <= MAX_OPERATIONS:
        raise Invalid(f"Give an action, or up to {MAX_OPERATIONS} operations.")
    return [Operation(step.action, step.content or "", step.old_text or "") for step in steps]


def _as_skill(procedure: str) -> tuple[str, str]:
    """A name and a SKILL.md."""
    title = re.split(r"[:\n]|\b1[.)]", procedure.strip(), maxsplit=1)[0].strip() or procedure
    words = re.findall(r"[a-z0-9]+", title.lower())
    words = [word for word in words if word not in ("how", "to", "the", "a", "our", "is", "are")]
    name = "-".join(words[:4])[:48].strip("-") or f"procedure-{new_id()[:4]}"
    description = shortened(title, 200).replace("'", "''")
    return name, f"---\nname: {name}\ndescription: '{description}'\n---\n\n{procedure.strip()}\n"
