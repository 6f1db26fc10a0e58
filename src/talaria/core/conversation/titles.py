"""A session is titled by its first message, and the title follows when that changes."""

import re

from talaria.core.markup import shortened
from talaria.core.ports import Transaction
from talaria.core.store import conversations
from talaria.core.turn import Session

LENGTH = 60
_REST_OF_CUT_WORD = re.compile(r"(?<=[!-~]{8})[!-~]+(?=…$)")


def title_of(text: str) -> str:
    """Little is kept of a word that is cut, since no scan would know half of a secret."""
    return _REST_OF_CUT_WORD.sub("", shortened(text, LENGTH))


def follow(tx: Transaction, session: Session, old: str, new: str) -> None:
    """Retitle the session if its title came from the old text. Older titles were cut plainly."""
    if old and session.title in (title_of(old), shortened(old, LENGTH)):
        conversations.retitle(tx, session.id, title_of(new))
