"""The tools that list, read and change skills."""

from typing import Any, Literal, assert_never

from talaria.core.classes import serviceclass
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Package
from talaria.core.knowledge.library import Library
from talaria.core.knowledge.skill_format import SKILL_FILE, checked_path, split_skill
from talaria.core.knowledge.skills import Skills, stamp
from talaria.core.learning.memory import Memory, Operation
from talaria.core.learning.proposal import Proposal
from talaria.core.learning.routing import is_statement
from talaria.core.learning.skill_writer import Request, SkillWriter
from talaria.core.markup import shortened
from talaria.core.tools.memory import outcome
from talaria.core.tools.registry import Arguments, Output, Tool
from talaria.core.turn import Turn
from talaria.core.types import Role

LISTED = 40
DESCRIPTION_SHOWN = 160

_MANAGE = (
    "Save or improve a procedure. create, edit: content is a whole SKILL.md: YAML front matter"
    " (name, description), then when to use it, parameters, steps, pitfalls, how to check success."
    " No ids or private paths. patch: old_string to new_string. write_file, remove_file: support"
    " files. delete archives. Read a file with skill_view before changing it. version: of the tool"
    " or repository it was seen on."
)


class ListArguments(Arguments):
    query: str | None = None
    category: str | None = None


class ViewArguments(Arguments):
    name: str
    file_path: str | None = None


class ManageArguments(Arguments):
    action: Literal["create", "edit", "patch", "write_file", "remove_file", "delete"]
    name: str
    content: str | None = None
    category: str | None = None
    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool | None = None
    file_path: str | None = None
    file_content: str | None = None
    absorbed_into: str | None = None
    reason: str | None = None
    version: str | None = None

    def needed(self, name: str) -> str:
        if (value := getattr(self, name)) is None:
            raise Invalid(f"{self.action} needs {name}.")
        return str(value)


@serviceclass
class SkillTools:
    library: Library
    skills: Skills
    writer: SkillWriter
    memory: Memory

    @property
    def tools(self) -> list[Tool[Any]]:
        find, load = "Find skills by what they do.", "Load a skill, or one of its files."
        return [
            Tool("skills_list", find, ListArguments, self.search, read_only=True, role=Role.GUEST),
            Tool("skill_view", load, ViewArguments, self.view, read_only=True, role=Role.GUEST),
            Tool("skill_manage", _MANAGE, ManageArguments, self.manage),
        ]

    async def search(self, arguments: ListArguments, turn: Turn) -> str:
        found = (await self.library.view(turn.scope)).skills
        if arguments.query and self.skills.rankers:
            found = tuple(await self.skills.rankers[-1](turn.scope, arguments.query))
        if category := (arguments.category or "").strip().lower():
            found = tuple(skill for skill in found if category in skill.category.lower().split("/"))
        lines = [f"{s.name}: {shortened(s.description, DESCRIPTION_SHOWN)}" for s in found[:LISTED]]
        if more := len(found[LISTED:]):
            lines.append(f"{more} more; give a query or a category to narrow the list.")
        lines += await self.skills.dormant_hint(turn.scope, arguments.query or "")
        return "\n".join(lines) or "No skill matches."

    async def view(self, arguments: ViewArguments, turn: Turn) -> str:
        path = checked_path(arguments.file_path or SKILL_FILE)
        skill = await self.skills.get(turn.scope, arguments.name, turn.session.id)
        text = await self.skills.render(turn.scope, skill, path)
        if path == SKILL_FILE:
            await self.skills.used(turn, skill)
        return text

    async def manage(self, arguments: ManageArguments, turn: Turn) -> Output:
        if arguments.action == "create":
            body = split_skill(arguments.needed("content"))[1]
            if is_statement(body, turn.scope.person.name):
                fact = [Operation("add", body)]
                saved = await self.memory.write(
                    turn, fact, shared=True, reason=arguments.reason or ""
                )
                return outcome(saved, "That is a fact, so it went to memory.")
        proposal = await self._change(arguments, turn)
        more = "This conversation can use it meanwhile." if proposal.open else ""
        path = checked_path(arguments.file_path or SKILL_FILE)
        for package in (change.after for change in proposal.changes):
            if isinstance(package, Package) and path in package.files:
                more += f" Now {stamp(package, path)}"
        return outcome(proposal, more.strip())

    async def _change(self, arguments: ManageArguments, turn: Turn) -> Proposal:
        writer, needed = self.writer, arguments.needed
        reason = arguments.reason or (
            arguments.absorbed_into and f"Now in {arguments.absorbed_into}"
        )
        request = Request(turn, arguments.name, reason or "", arguments.version or "")
        match arguments.action:
            case "create":
                return await writer.create(request, needed("content"), arguments.category or "")
            case "edit":
                return await writer.write(
                    request, arguments.file_path or SKILL_FILE, needed("content")
                )
            case "patch":
                path, everywhere = arguments.file_path or SKILL_FILE, bool(arguments.replace_all)
                old, new = needed("old_string"), needed("new_string")
                return await writer.patch(request, path, old, new, everywhere)
            case "write_file":
                return await writer.write(request, needed("file_path"), needed("file_content"))
            case "remove_file":
                return await writer.write(request, needed("file_path"), None)
            case "delete":
                if arguments.absorbed_into:
                    await self.skills.get(turn.scope, arguments.absorbed_into, turn.session.id)
                return await writer.archive(request)
            case _:
                assert_never(arguments.action)
