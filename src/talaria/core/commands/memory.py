"""`/memory`."""

from dataclasses import replace

from talaria.core.commands.proposals import ProposalCommands
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.errors import Invalid, WrongUsage
from talaria.core.knowledge.lessons import Entry, Skill
from talaria.core.knowledge.library import Book
from talaria.core.learning.cards import whose
from talaria.core.learning.routing import audience_for, check_may_decide, check_may_teach
from talaria.core.markup import counted, literal
from talaria.core.types import SHARED, Button, Json

NOTES_SHOWN = 30


class MemoryCommands(ProposalCommands):
    kind = "memory"
    family = "memory"
    handle = "ID"

    def all(self) -> list[Command]:
        return [
            Command("memory", "What I know, and why", self.show, read_only=True),
            Command("memory add", "Save a fact", self.add, "TEXT"),
            *self.common(),
            self.subcommand("edit", "Approve a waiting entry in other words", self.edit, "ID TEXT"),
            Command("memory forget", "Remove an entry", self.forget, "ID"),
            Command(
                "memory everywhere",
                "Let a note follow you into rooms, or stop",
                self.everywhere,
                "ID",
            ),
            Command("memory reset", "Remove every entry", self.reset, "[memory|user|all]"),
        ]

    async def lessons(self, call: Call) -> dict[str, Entry | Skill]:
        view = await self.knowledge.library.view(call.scope)
        return {entry.id: entry for entry in (*view.shared.kept, *view.own.kept)}

    async def show(self, call: Call) -> Reply:
        self.check_no_words(call)
        view = await self.knowledge.library.view(call.scope)
        lines = [line for book in (view.shared, view.own) if book.kept for line in _lines(book)]
        lines = lines or ["I have saved nothing yet. Tell me something, or use `/memory add TEXT`."]
        text = "\n".join([*lines, *await self.footnotes(call)]).strip()
        return Reply(text, data=[_data(book) for book in (view.shared, view.own)])

    async def add(self, call: Call) -> Reply:
        check_may_teach(call.session)
        if not call.text:
            raise WrongUsage("Say what to save, as in `/memory add Lunch is at one`.")
        return await self.decided(call, await self.knowledge.memory.add(call.scope, call.text))

    async def edit(self, call: Call) -> Reply:
        check_may_teach(call.session)
        proposal = await self.proposal(call, "edit ID TEXT")
        written = [change.lesson for change in proposal.changes if change.rewrites]
        named = len(written) > 1  # then the entry's id comes before the text
        words = call.text.split(maxsplit=2 if named else 1)
        if len(words) < (3 if named else 2):
            raise WrongUsage(f"Write it as `/memory edit ID {'ENTRY_ID ' if named else ''}TEXT`.")
        if not written:
            raise Invalid("That proposal writes no entry, so there is nothing to reword.")
        edits = {words[1] if named else written[0]: words[-1]}
        approved = await self.knowledge.decisions.approve(call.scope, proposal.id, edits=edits)
        return await self.decided(call, approved)

    async def forget(self, call: Call) -> Reply:
        gone = await self.knowledge.decisions.set(
            call.scope, await self.lesson(call), None, "Forgotten"
        )
        reply = await self.decided(call, gone)
        return replace(reply, text=f"Forgotten. `/memory undo {gone.id}` brings it back.")

    async def everywhere(self, call: Call) -> Reply:
        entry = await self.lesson(call)
        if not isinstance(entry, Entry) or entry.audience != call.scope.person.audience:
            raise Invalid("That works on your own notes, in a private chat.")
        fact = replace(entry.content, everywhere=not entry.content.everywhere)
        marked = await self.knowledge.decisions.set(call.scope, entry, fact, "Marked")
        return await self.decided(call, marked)

    async def reset(self, call: Call) -> Reply:
        scope, words = call.scope, [word for word in call.text.lower().split() if word != "confirm"]
        target = " ".join(words) or "all"
        everything = {audience_for(scope), scope.audience}
        audiences = {"memory": {SHARED}, "user": {scope.audience}, "all": everything}.get(target)
        if audiences is None:
            raise WrongUsage("Say what to reset: memory, user or all.")
        for audience in audiences:
            check_may_decide(scope, audience)
        names = " and ".join(sorted(map(whose, audiences)))
        if "confirm" not in call.text.lower().split():
            confirm = f"/memory reset {target} confirm"
            text = f"This removes every entry in {names}. To go ahead: `{confirm}`"
            return Reply(text, ((Button("Reset", confirm),),))
        done = [
            await self.knowledge.memory.reset(scope, audience) for audience in sorted(audiences)
        ]
        undo = " and ".join(f"`/memory undo {each.id}`" for each in done if each)
        text = (
            f"Emptied {names}. To take that back: {undo}."
            if undo
            else "There was nothing to reset."
        )
        return Reply(text, data=[each.id for each in done if each])


def _lines(book: Book) -> list[str]:
    def line(entry: Entry, mark: str = "") -> str:
        mark = mark or (" (everywhere)" if entry.content.everywhere else "")
        return f"- `{entry.id}` {literal(' '.join(entry.text.split()))}{mark}"

    title = whose(book.audience).capitalize()
    lines = [
        "",
        f"**{title}** ({book.size:,} of {book.limit:,} characters)",
        *map(line, book.entries),
    ]
    lines += [line(note, " (a note: recalled when relevant)") for note in book.notes[-NOTES_SHOWN:]]
    if older := len(book.notes[:-NOTES_SHOWN]):
        lines.append(f"- and {counted(older, 'older note')}")
    withheld = "- `{0}` is withheld by a scan: see `/memory why {0}`, then `release` or `forget` it"
    return lines + [withheld.format(entry.id) for entry in book.withheld]


def _data(book: Book) -> Json:
    states = (("active", book.entries), ("note", book.notes), ("withheld", book.withheld))
    return {
        "audience": book.audience,
        "title": whose(book.audience).capitalize(),
        "size": book.size,
        "limit": book.limit,
        "entries": [
            {
                "id": entry.id,
                "text": entry.text,
                "state": state,
                "everywhere": entry.content.everywhere,
                "origin": entry.origin,
                "revision": entry.revision,
                "created_at": entry.created_at,
            }
            for state, entries in states
            for entry in entries
        ],
    }
