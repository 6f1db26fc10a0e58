"""How memory reaches a model: in the frozen prompt, and on a turn if it was saved since."""

from collections.abc import Iterable

from talaria.core.classes import serviceclass
from talaria.core.knowledge.lessons import Entry
from talaria.core.knowledge.library import Book, Library
from talaria.core.knowledge.memory_format import DELIMITER
from talaria.core.markup import defused, fenced
from talaria.core.parts import Context, ToolResult
from talaria.core.turn import Turn
from talaria.core.types import Scope

LABEL = "memory"
SAVED = "Saved to"  # how a tool's result begins when it names a revision that landed


@serviceclass
class MemoryPrompt:
    library: Library

    async def layer(self, scope: Scope) -> str:
        view = await self.library.view(scope)
        about = "this room" if scope.room else scope.person.name
        books = ((view.shared, "everyone"), (view.own, about))
        return "\n\n".join(_section(book, of) for book, of in books if book.entries)

    async def rider(self, turn: Turn) -> Context | None:
        """What this conversation has not been shown. Nothing has to be tracked for that."""
        view = await self.library.view(turn.scope)
        prompt = turn.session.prompt
        frozen = "\n".join(prompt or ())
        later = [e for e in view.entries if prompt and f"\n{_safe(e)}\n" not in frozen]
        if not later and not view.carried:
            return None
        shown = "\n".join(
            part.text
            for message in turn.messages
            for part in message.parts
            if (isinstance(part, Context) and part.label == LABEL)
            or (isinstance(part, ToolResult) and part.text.startswith(SAVED))
        )
        sections = (
            _lines("Saved since the prompt was written; these outrank it:", later, shown),
            _lines(f"About {turn.scope.person.name}, who is speaking:", view.carried, shown),
        )
        text = "\n\n".join(filter(None, sections))
        return Context(text, LABEL) if text else None


def _section(book: Book, about: str) -> str:
    text = DELIMITER.join(entry.text for entry in book.entries)
    return fenced(LABEL, text, of=about, used=f"{book.size}/{book.limit}")


def _safe(entry: Entry) -> str:
    return defused(entry.text, LABEL)


def _lines(heading: str, entries: Iterable[Entry], shown: str) -> str:
    lines = [f"[{e.revision}] {e.text}" for e in entries if e.revision not in shown]
    return "\n".join([heading, *lines]) if lines else ""
