"""`/skills`, and `/<skill-name>`."""

from talaria.config.home import decode_text
from talaria.core.commands.proposals import ProposalCommands
from talaria.core.commands.registry import Ask, Call, Command, Reply
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Entry, Skill
from talaria.core.knowledge.skill_format import SKILL_FILE, checked_path
from talaria.core.knowledge.skills import INVOKED, file_text
from talaria.core.learning.cards import INLINE_DIFF
from talaria.core.learning.routing import check_may_teach, may_decide
from talaria.core.markup import code_block, literal, shortened
from talaria.core.parts import Context
from talaria.core.types import SHARED, File, Json, Scope

SKILLS_SHOWN = 50


class SkillCommands(ProposalCommands):
    kind = "skill"
    family = "skills"
    handle = "NAME"

    def all(self) -> list[Command]:
        return [
            Command("skills", "The procedures that I know", self.overview, read_only=True),
            Command(
                "skills list",
                "The skills, or those that match",
                self.show,
                "[WORDS]",
                read_only=True,
            ),
            Command("skills show", "A skill's text", self.text, "NAME [FILE]", read_only=True),
            *self.common(),
            self.subcommand(
                "edit", "Approve with one file rewritten", self.edit, "ID NAME/FILE TEXT"
            ),
            self.subcommand("rollback", "Return to an earlier revision", self.roll_back, "NAME ID"),
        ]

    async def lessons(self, call: Call) -> dict[str, Entry | Skill]:
        skills = sorted(await self._visible(call.scope), key=lambda s: s.state != "archived")
        return {key: skill for skill in skills for key in (skill.id, skill.name)}

    async def skill(self, call: Call) -> Skill:
        """The one that the first word names, in any state."""
        skill = await self.lesson(call)
        assert isinstance(skill, Skill)
        return skill

    async def overview(self, call: Call) -> Reply:
        self.check_no_words(call)
        return await self.show(call)

    async def show(self, call: Call) -> Reply:
        words = call.text.lower().split()
        skills = [
            skill
            for skill in await self._visible(call.scope)
            if all(
                word in f"{skill.content.folder} {skill.name} {skill.description}".lower()
                for word in words
            )
        ]
        live = [skill for skill in skills if skill.state != "archived"]
        lines = [_line(skill) for skill in live[:SKILLS_SHOWN]]
        if more := len(live[SKILLS_SHOWN:]):
            lines.append(f"- and {more:,} more; `/skills list WORDS` narrows the list")
        none = "No skills yet. `/learn` makes one of a conversation."
        if may_decide(call.scope, SHARED):
            none += " `/skills install` offers ready-made ones."
        lines = lines or ["No skill matches." if words else none]
        return Reply(
            "\n".join([*lines, *await self.footnotes(call)]), data=list(map(skill_data, skills))
        )

    async def text(self, call: Call) -> Reply:
        skill = await self.skill(call)
        path = checked_path("".join(call.text.split(maxsplit=1)[1:]) or SKILL_FILE)
        text = await file_text(self.db, skill.content, path)
        data = skill_data(skill) | {"path": path, "text": text}
        if len(text) <= 2 * INLINE_DIFF:
            return Reply(code_block(text), data=data)
        attached = File(path.rpartition("/")[2], "text/plain", text.encode())
        return Reply(_line(skill).removeprefix("- "), files=(attached,), data=data)

    async def edit(self, call: Call) -> Reply:
        check_may_teach(call.session)
        if len(pieces := call.text.split(maxsplit=2)) < 3:
            raise Invalid(
                "Give the proposal, the file as its diff names it, and the whole new text."
            )
        id_, label, text = pieces
        edits = {label: decode_text(text.encode()) + "\n"}
        approved = await self.knowledge.decisions.approve(call.scope, id_.lower(), edits=edits)
        return await self.decided(call, approved)

    async def roll_back(self, call: Call) -> Reply:
        skill, revision = await self.skill(call), "".join(call.words[1:2]).lower()
        return await self.decided(
            call, await self.knowledge.decisions.roll_back(call.scope, skill, revision)
        )

    async def find(self, name: str, scope: Scope) -> Command | None:
        """`/<skill-name>`. Telegram allows no hyphen in a command, so `_` stands for one too."""
        skills = self.knowledge.skills
        found = await skills.find(scope, name) or await skills.find(scope, name.replace("_", "-"))
        if found is None:
            return None

        async def run(call: Call) -> Reply:
            skill = await skills.get(call.scope, found.name, call.session.id)
            loaded = Context(await skills.render(call.scope, skill), INVOKED + skill.name)
            return Reply(ask=Ask(call.text or f"Use the skill {skill.name}.", (loaded,)))

        return Command(found.name, found.description, run, read_only=True)

    async def _visible(self, scope: Scope) -> list[Skill]:
        """What is not served is for those who could bring it back."""
        return [
            skill
            for skill in await self.knowledge.library.skills(scope)
            if skill.content.standing != "quarantined" or may_decide(scope, skill.audience)
        ]


def skill_data(skill: Skill) -> Json:
    plain = ("name", "description", "state", "origin", "pinned", "uses", "used_at", "category")
    return {name: getattr(skill, name) for name in (*plain, "id", "audience", "revision")} | {
        "source": skill.content.source,
        "files": sorted(skill.content.files),
        "created_at": skill.created_at,
    }


def _line(skill: Skill) -> str:
    marks = {
        "only here": skill.audience != SHARED,
        "pinned": skill.pinned,
        "stale": skill.state == "stale",
        f"quarantined: read it, then `/skills release {skill.name}`": skill.state == "quarantined",
    }
    said = ", ".join(mark for mark, holds in marks.items() if holds)
    return f"- `{skill.name}` {literal(shortened(skill.description, 90))}" + (
        f" ({said})" if said else ""
    )
