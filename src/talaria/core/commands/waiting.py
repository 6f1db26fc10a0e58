"""Messages that a command has overtaken, since commands never wait behind a turn."""

from itertools import takewhile

from talaria.core.markup import counted
from talaria.core.ports import Reader, Transaction
from talaria.core.store import inbox
from talaria.core.store.conversations import Conversation
from talaria.core.store.inbox import Entry


async def overtaken(reader: Reader, conversation: Conversation) -> list[Entry]:
    """Those that came before the command that is running, and that no turn has taken."""
    entries = await inbox.unanswered(reader, conversation.id)
    earlier = takewhile(lambda entry: entry.kind != "command", entries)
    return [entry for entry in earlier if not entry.started]


async def drop_private(tx: Transaction, conversation: Conversation) -> str:
    """For a command that ends the session's privacy. Returns what its reply should begin with.

    A private message that is left waiting would be answered in the next session, and kept.
    """
    if not conversation.session.private:
        return ""
    entries = await overtaken(tx, conversation)
    inbox.finish(tx, entries)
    unanswered = f", with {counted(len(entries), 'message')} that I had not answered"
    return f"The private conversation is erased{unanswered if entries else ''}. "
