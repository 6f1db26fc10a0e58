"""A proposal as people see it in chat: a few words, its diff and its buttons."""

import asyncio
from collections.abc import Sequence

from talaria.core.knowledge.lessons import Fact, Package
from talaria.core.knowledge.memory_format import is_room
from talaria.core.learning.diffs import Difference, unified
from talaria.core.learning.proposal import Change, Proposal, Quote
from talaria.core.markup import code_block, counted, literal, shortened
from talaria.core.types import SHARED, Button, File, Outgoing

INLINE_DIFF = 1200  # characters; a longer diff is attached
CHANGES_NAMED = 3
FILES_NAMED = 10


def whose(audience: str, kind: str = "memory") -> str:
    noun = "skills" if kind == "skill" else "notes"
    if audience == SHARED:
        return "shared skills" if kind == "skill" else "shared memory"
    return f"this room's {noun}" if is_room(audience) else f"your {noun}"


def summary(proposal: Proposal, width: int = 160) -> str:
    """One line of plain text."""
    if not proposal.changes:
        return f"Not saved: {proposal.remark}"
    named = [deed(change, width) for change in proposal.changes[:CHANGES_NAMED]]
    if more := len(proposal.changes[CHANGES_NAMED:]):
        named.append(f"and {more} more")
    return "; ".join(named)


async def waiting_card(proposal: Proposal, found: Sequence[Difference], *lines: str) -> Outgoing:
    """All that would land is in the message or its attachment."""
    state = "Waiting for more evidence" if proposal.state == "held" else "Waiting for approval"
    if proposal.draft > 1:
        state = f"Amended, and {state.lower()}"
    target = whose(proposal.audience, proposal.kind)
    head = f"{state} in {target} (`{proposal.id}`): {literal(summary(proposal))}"
    if proposal.signs or (not proposal.shares and (proposal.kind == "memory" or proposal.doubts)):
        head += f"\nIt waits because {literal(proposal.remark)}."
    if proposal.shares:
        head += f"\n{literal(proposal.author)} asks to share it."
    diff, files = await shown_diff(proposal, found)
    quotes = map(quoted, proposal.quotes)
    typed = (
        f"`{proposal.command} approve {proposal.id}` or `{proposal.command} reject {proposal.id}`"
    )
    text = "\n\n".join(filter(None, (head, diff, *quotes, *lines, typed)))
    return Outgoing(text, (decision_buttons(proposal),), files)


def landed_card(proposal: Proposal) -> Outgoing:
    target = whose(proposal.audience, proposal.kind)
    verb = "Saved to" if any(change.rewrites for change in proposal.changes) else "Changed in"
    text = f"{verb} {target} (`{proposal.id}`): {literal(summary(proposal, 300))}"
    facts = [change.after for change in proposal.changes if isinstance(change.after, Fact)]
    if any(fact.overflow for fact in facts):
        text += "\nMemory is full, so this is kept as a note, and recalled when it is relevant."
    buttons = [Button("Undo", f"{proposal.command} undo {proposal.id}")]
    first, *others = proposal.changes
    if others or proposal.kind == "skill" or first.before:
        buttons.append(Button("Diff", f"{proposal.command} diff {proposal.id}"))
    if proposal.audience != SHARED and first.rewrites and not others:
        buttons.append(Button("Share", f"{proposal.command} share {first.lesson}"))
    return Outgoing(text, (tuple(buttons),))


def quoted(quote: Quote) -> str:
    return f"> {literal(quote.author)}: {literal(quote.text)}"


def decision_buttons(proposal: Proposal) -> tuple[Button, ...]:
    """Approve names the draft, so that it cannot approve what was amended after it was shown."""
    return (
        Button("Approve", f"{proposal.command} approve {proposal.id} {proposal.draft}"),
        Button("Reject", f"{proposal.command} reject {proposal.id}"),
        Button("Diff", f"{proposal.command} diff {proposal.id}"),
    )


async def shown_diff(
    proposal: Proposal, found: Sequence[Difference]
) -> tuple[str, tuple[File, ...]]:
    """A large file takes seconds to compare, so that is done in a thread."""
    return await asyncio.to_thread(_shown_diff, proposal, found)


def _shown_diff(proposal: Proposal, found: Sequence[Difference]) -> tuple[str, tuple[File, ...]]:
    diffs = [(each.label, unified([each])) for each in found]
    whole = "".join(diff for _, diff in diffs)
    if len(whole) <= INLINE_DIFF:
        return (code_block(whole, "diff") if whole else ""), ()
    gist = [f"- {literal(label)}: {_extent(diff)}" for label, diff in diffs[:FILES_NAMED]]
    if more := len(found[FILES_NAMED:]):
        gist.append(f"- and {counted(more, 'more file')}")
    attached = File(f"{proposal.id or 'preview'}.diff", "text/plain", whole.encode())
    return "\n".join(gist) + "\n\nThe whole diff is attached.", (attached,)


def _extent(diff: str) -> str:
    marks = [line[:1] for line in diff.split("\n")[2:]]
    return f"{counted(marks.count('+'), 'line')} added, {marks.count('-'):,} removed"


def deed(change: Change, width: int = 80) -> str:
    before, after, content = change.before, change.after, change.content
    if isinstance(content, Package):
        return _skill_deed(change, content, width)
    text = f"“{shortened(content.text, width)}”"
    if before is None or after is None:
        return text if after else f"remove {text}"
    if isinstance(before, Fact) and change.rewrites:
        return f"{text} in place of “{shortened(before.text, width // 2)}”"
    if before == after:
        return f"bring {text} into the prompt"
    return f"use {text} {'everywhere' if content.everywhere else 'in private chats only'}"


def _skill_deed(change: Change, package: Package, width: int) -> str:
    was = change.before.standing if isinstance(change.before, Package) else "archived"
    if change.after and package.standing == "archived" and package.merged_into:
        return f"merge the skill {package.name} into {package.merged_into}"
    if change.after is None or package.standing == "archived":
        return f"{'archive' if change.after else 'remove'} the skill {package.name}"
    if package.standing == "quarantined":
        return f"quarantine the skill {package.name}"
    if not change.rewrites:
        verb = {"archived": "restore", "quarantined": "release", "active": "keep"}[was]
        return f"{verb} the skill {package.name}"
    if was == "archived":
        return f"new skill {package.name}: {shortened(package.description, width)}"
    return f"change the skill {package.name}"
