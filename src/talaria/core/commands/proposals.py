"""The subcommands that `/memory` and `/skills` have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import ClassVar

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.errors import Invalid, WrongUsage
from talaria.core.knowledge.lessons import Entry, Kind, Skill
from talaria.core.learning import cards
from talaria.core.learning.decisions import Amended
from talaria.core.learning.diffs import differences
from talaria.core.learning.knowledge import Knowledge
from talaria.core.learning.proposal import REWORDED, Proposal
from talaria.core.learning.records import Record, record_of
from talaria.core.learning.routing import check_may_decide, check_may_teach, may_decide
from talaria.core.learning.sharing import seal_of
from talaria.core.markup import counted, literal
from talaria.core.ports import Database
from talaria.core.store import proposals
from talaria.core.types import Button, Outgoing, Role

PENDING_SHOWN = 10
PENDING_WITH_BUTTONS = 5
HISTORY_SHOWN = 15
HISTORY_KEPT_IN_DATA = 100

_ORIGINS = {
    "human": "written by {}",
    "chat": "learned from {}",
    "job": "learned in a job of {}",
    "subagent": "learned in a task of {}",
    "review": "learned from {} in a review",
    "rescue": "learned from {} before compression",
}

Run = Callable[[Call], Awaitable[Reply]]


@serviceclass
class ProposalCommands(ABC):
    db: Database
    config: Config
    knowledge: Knowledge

    kind: ClassVar[Kind]
    family: ClassVar[str]
    handle: ClassVar[str]  # how people name a lesson of this kind

    @abstractmethod
    async def lessons(self, call: Call) -> dict[str, Entry | Skill]:
        """Those that the caller may see, by every name that they go by."""

    def common(self) -> list[Command]:
        reading = (
            ("pending", "What waits for approval", self.pending, ""),
            ("diff", "Exactly what a change does", self.diff, "ID"),
            ("why", "Who and what taught it", self.why, self.handle),
            ("history", "The changes so far", self.history, f"[{self.handle}]"),
        )
        changing = (
            ("approve", "Let a waiting change land", self.approve, "ID|all"),
            ("reject", "Drop a waiting change", self.reject, "ID|all"),
            ("undo", "Take back a change, or the last one", self.undo, "[ID]"),
            ("share", "Offer it to everyone", self.share, self.handle),
            ("release", "Accept what a scan is withholding", self.release, self.handle),
        )
        return [
            self.subcommand(name, summary, run, usage, read_only=group is reading)
            for group in (reading, changing)
            for name, summary, run, usage in group
        ]

    def subcommand(
        self, name: str, summary: str, run: Run, usage: str, *, read_only: bool = False
    ) -> Command:
        """One whose first word may be the id of a proposal or a lesson."""
        run = partial(self._in_its_profile, run)
        return Command(f"{self.family} {name}", summary, run, usage, read_only=read_only)

    async def pending(self, call: Call) -> Reply:
        waiting = await self._waiting(call)
        lines = [
            f"- `{each.id}` {literal(cards.summary(each, 80))} ({literal(each.remark)})"
            for each in waiting[:PENDING_SHOWN]
        ]
        if more := len(waiting[PENDING_SHOWN:]):
            lines.append(f"- and {more} more")
        buttons = [cards.decision_buttons(each) for each in waiting[:PENDING_WITH_BUTTONS]]
        if len(waiting) > 1:
            buttons = [
                tuple(replace(button, label=f"{button.label} {each.id}") for button in row)
                for each, row in zip(waiting, buttons, strict=False)
            ]
        how = f"`/{self.family} diff ID` shows one; `approve` and `reject` take an id or `all`."
        text = "\n".join(["**Waiting**", *lines, "", how]) if waiting else "Nothing is waiting."
        return Reply(text, tuple(buttons), data=[await self._data(call, each) for each in waiting])

    async def diff(self, call: Call) -> Reply:
        proposal = await self.proposal(call, "diff ID")
        record = await self._record(call, proposal)
        lines = [*self._account(call, record), *record.annotations]
        if proposal.open:
            async with self.db.transaction() as tx:
                proposals.mark_shown(tx, proposal)
            unquoted = replace(proposal, quotes=())  # they are among the lines
            return _reply(await cards.waiting_card(unquoted, record.differences, *lines), record)
        diff, files = await cards.shown_diff(proposal, record.differences)
        text = "\n\n".join(filter(None, (self._line(call, proposal), diff, *lines[1:])))
        return Reply(text, files=files, data=record.data())

    async def why(self, call: Call) -> Reply:
        if lesson := (await self.lessons(call)).get(self._word(call, f"why {self.handle}")):
            found = (await self.knowledge.ledger.revisions(call.scope, lesson.id))[::-1]
            found = found[:1] + found[1:][-2:]  # how it began, and how it came to be as it is
        else:
            found = [await self.proposal(call, "why ID")]
        records = [await self._record(call, each) for each in found]
        paragraphs = [
            paragraph
            for record in records
            for paragraph in (
                f"`{record.proposal.id}` {literal(cards.summary(record.proposal))}",
                *self._account(call, record),
            )
        ]
        return Reply(
            "\n\n".join(paragraphs) or "Its history cannot be shown here.",
            data=[record.data() for record in records],
        )

    async def history(self, call: Call) -> Reply:
        if call.words:
            found = await self.knowledge.ledger.revisions(call.scope, (await self.lesson(call)).id)
        else:
            found = await proposals.decided(self.db, call.scope, self.kind, HISTORY_KEPT_IN_DATA)
        lines = [f"- {self._line(call, each)}" for each in found[:HISTORY_SHOWN]]
        how = (
            f"`/{self.family} diff ID` shows a change, and `/{self.family} undo ID` takes it back."
        )
        text = "\n".join([*lines, "", how]) if lines else "Nothing has changed yet."
        records = [await record_of(self.db, call.scope, each, brief=True) for each in found]
        return Reply(text, data=[record.data() for record in records])

    async def approve(self, call: Call) -> Reply:
        word, decisions = self._word(call, "approve ID|all"), self.knowledge.decisions
        if word == "all":
            return await self._approve_all(call)
        draft = int(call.words[1]) if re.fullmatch(r"\S+\s+[0-9]{1,6}", call.text) else 0
        try:
            return await self.decided(call, await decisions.approve(call.scope, word, draft))
        except Amended as amended:
            current = await self.diff(call)
            return replace(current, text=f"{amended} Nothing was applied.\n\n{current.text}")

    async def reject(self, call: Call) -> Reply:
        ids = [self._word(call, "reject ID|all")]
        if ids == ["all"]:
            check_may_decide(call.scope, call.scope.audience)
            ids = [each.id for each in await self._waiting(call)]
        rejected = [await self.knowledge.decisions.reject(call.scope, id_) for id_ in ids]
        text = f"Rejected {', '.join(f'`{id_}`' for id_ in ids)}." if ids else "Nothing is waiting."
        return Reply(text, data=[await self._data(call, each) for each in rejected])

    async def undo(self, call: Call) -> Reply:
        target, lesson_id = await self._to_undo(call)
        undoing = await self.knowledge.decisions.undo(call.scope, target.id, lesson_id)
        text = f"Undone: {literal(cards.summary(target))}"
        return Reply(text, data=await self._data(call, undoing))

    async def share(self, call: Call) -> Reply:
        check_may_teach(call.session)
        sharing, lesson = self.knowledge.sharing, await self.lesson(call)
        if seal := call.words[1:2]:
            proposal = await sharing.share(call.scope, lesson, seal[0])
            if proposal.state == "pending":
                return Reply("Sent to the owners. It stays here until one of them approves.")
            return await self.decided(call, proposal)
        preview = await sharing.preview(call.scope, lesson)
        diff, files = await cards.shown_diff(preview, await differences(self.db, preview))
        confirm = f"/{self.family} share {lesson.id} {seal_of(preview)}"
        owner = call.scope.person.role is Role.OWNER
        lines = [
            "Everyone would see this, with your name:"
            if owner
            else "This would go to the owners, with your name, and to everyone if they approve:",
            diff,
            "Owners would also see these words:" if preview.quotes else "",
            *map(cards.quoted, preview.quotes),
            f"Nothing has left yet. To go ahead: `{confirm}`",
        ]
        data = await self._data(call, preview) | {"confirm": confirm}
        return Reply("\n\n".join(filter(None, lines)), ((Button("Share", confirm),),), files, data)

    async def release(self, call: Call) -> Reply:
        released = await self.knowledge.decisions.release(call.scope, await self.lesson(call))
        return await self.decided(call, released)

    async def lesson(self, call: Call) -> Entry | Skill:
        if not call.words:
            raise WrongUsage(f"Say which one; `/{self.family}` lists what there is.")
        word = _bare(call.words[0])
        known = await self.lessons(call)
        if word not in known and (proposal := await proposals.get(self.db, call.scope, word)):
            word = proposal.changes[0].lesson if len(proposal.changes) == 1 else word
        if word not in known:
            for path, problem in self.knowledge.files.problems(call.scope, self.kind).items():
                if path.rpartition("/")[2] == word:
                    raise Invalid(f"{path} was not taken in. {problem}")
            raise Invalid(f"There is no {word[:64]} here; `/{self.family}` lists what there is.")
        return known[word]

    async def decided(self, call: Call, proposal: Proposal) -> Reply:
        """Says what became of a proposal. It is an error unless it landed or waits."""
        if proposal.state == "conflict":
            raise Invalid(f"Conflict, so nothing was overwritten. {proposal.remark}")
        if proposal.state == "refused":
            raise Invalid(f"Not saved, because {proposal.remark}.")
        record = await self._record(call, proposal)
        if proposal.open:
            return _reply(await cards.waiting_card(proposal, record.differences), record)
        return _reply(cards.landed_card(proposal), record)

    def check_no_words(self, call: Call) -> None:
        if call.words and call.words != ["list"]:
            typed = f"/{self.family} {call.words[0][:32]}"
            raise WrongUsage(f"There is no `{typed}`; see `/help {self.family}`.")

    async def footnotes(self, call: Call) -> list[str]:
        """What a listing leaves out."""
        waiting = len(await self._waiting(call))
        line = f"Waiting: {counted(waiting, 'change')}. See `/{self.family} pending`."
        return [*(["", line] if waiting else []), *self._problems(call)]

    def _problems(self, call: Call) -> list[str]:
        found = self.knowledge.files.problems(call.scope, self.kind)
        lines = [f"- {literal(path)}: {literal(problem)}" for path, problem in found.items()]
        return ["", "**Not taken in from the files**", *lines[:PENDING_SHOWN]] if lines else []

    async def _in_its_profile(self, run: Run, call: Call) -> Reply:
        """A notice can reach a chat that talks to another profile, and its buttons have to work."""
        named = call.words and call.in_a_chat
        if named and (shelf := await proposals.shelf_of(self.db, _bare(call.words[0]))):
            profile, audience = shelf
            scope = call.scope
            elsewhere = profile != scope.profile and profile in self.config.profiles
            theirs = may_decide(scope, audience) and (not scope.room or audience == scope.audience)
            if elsewhere and theirs:
                await self.knowledge.files.sync(profile)
                call = replace(call, scope=replace(scope, profile=profile))
        return await run(call)

    async def _approve_all(self, call: Call) -> Reply:
        check_may_decide(call.scope, call.scope.audience)
        lines, data = [], []
        for each in await self._waiting(call):
            if each.signs or each.state == "held":
                lines.append(f"- `{each.id}` needs approving by its id: {literal(each.remark)}.")
                continue
            try:
                reply = await self.decided(
                    call, await self.knowledge.decisions.approve(call.scope, each.id)
                )
                data.append(reply.data)
            except Invalid as error:
                lines.append(f"- `{each.id}`: {literal(str(error))}")
        head = (
            f"Approved {counted(len(data), 'change')}." if lines or data else "Nothing is waiting."
        )
        return Reply("\n".join([head, *lines]), data=data)

    async def _to_undo(self, call: Call) -> tuple[Proposal, str]:
        """And a lesson's id, if it was a lesson that was named."""
        lesson_id = ""
        if not call.words:
            check_may_decide(call.scope, call.scope.audience)
            found = await proposals.decided(self.db, call.scope, self.kind, HISTORY_KEPT_IN_DATA)
            found = [each for each in found if may_decide(call.scope, each.audience)]
        elif proposal := await proposals.get(self.db, call.scope, self._word(call, "undo ID")):
            return proposal, ""
        else:
            lesson_id = (await self.lesson(call)).id
            found = await self.knowledge.ledger.revisions(call.scope, lesson_id)
        for each in found:
            retires = each.shares and each.changes and each.changes[0].after is None
            if each.state == "applied" and not each.undoes and not retires:
                return each, lesson_id
        raise Invalid("There is nothing to undo.")

    async def proposal(self, call: Call, usage: str) -> Proposal:
        """The one that is named, or the last one that changed the lesson that is named."""
        if proposal := await proposals.get(self.db, call.scope, self._word(call, usage)):
            return proposal
        lesson = await self.lesson(call)
        if not (revisions := await self.knowledge.ledger.revisions(call.scope, lesson.id)):
            raise Invalid("Its history cannot be shown here.")
        return revisions[0]

    async def _waiting(self, call: Call) -> list[Proposal]:
        return [p for p in await self.knowledge.ledger.waiting(call.scope) if p.kind == self.kind]

    async def _record(self, call: Call, proposal: Proposal) -> Record:
        lines = [await each(call.scope, proposal) for each in self.knowledge.decisions.annotators]
        record = await record_of(self.db, call.scope, proposal)
        return replace(record, annotations=tuple(filter(None, lines)))

    async def _data(self, call: Call, proposal: Proposal) -> dict[str, object]:
        return (await self._record(call, proposal)).data()

    def _word(self, call: Call, usage: str) -> str:
        if not call.words:
            raise WrongUsage(f"Say which, as in `/{self.family} {usage}`.")
        return _bare(call.words[0])

    def _line(self, call: Call, proposal: Proposal) -> str:
        state = "" if proposal.state in ("applied", "refused") else f" ({proposal.state})"
        what = literal(cards.summary(proposal, 60))
        when, who = self._when(call, proposal), literal(proposal.author)
        return f"`{proposal.id}` {when}, {who}: {what}{state}"

    def _when(self, call: Call, proposal: Proposal) -> str:
        zone = self.config.zone(call.scope.profile, call.scope.person.timezone)
        return datetime.fromtimestamp(proposal.created_at, zone).strftime("%Y-%m-%d %H:%M")

    def _account(self, call: Call, record: Record) -> list[str]:
        proposal = record.proposal
        who = _ORIGINS.get(proposal.origin, f"proposed by the {proposal.origin}")
        line = f"It was {who.format(literal(proposal.author))} on {self._when(call, proposal)}"
        own_doing = proposal.origin == "human" and proposal.decided_by == proposal.author
        if proposal.decided_by and proposal.state != "rejected" and not own_doing:
            deed = "reworded and approved" if proposal.remark == REWORDED else "approved"
            line += f", and {deed} by {literal(proposal.decided_by)}"
        if seen_on := record.version_scope.partition(", ")[2]:
            line += f". Seen on {literal(seen_on)}"
        line += f". Reason: {literal(record.reason)}" if record.reason else "."
        lines = [line, *map(cards.quoted, record.quotes)]
        if record.erased:
            lines.append("Words that it rested on have since been erased.")
        elif proposal.evidence and not record.quotes:
            lines.append("Its words cannot be shown here.")
        return lines


def _bare(word: str) -> str:
    """People copy an id along with what stands around it."""
    return word.strip("`'\"[]<>().,:").lower()


def _reply(card: Outgoing, record: Record) -> Reply:
    return Reply(card.text, card.buttons, card.files, record.data())
