"""The words behind a lesson. A share carries copies, which last only as long as the words do."""

from collections.abc import Sequence
from dataclasses import replace

from talaria.core.learning.proposal import Proposal, Quote
from talaria.core.learning.scans import mask_secrets
from talaria.core.markup import shortened
from talaria.core.ports import Reader, Transaction
from talaria.core.store import proposals
from talaria.core.types import Role, Scope

QUOTE_LIMIT = 300
QUOTES_SHOWN = 3  # few enough that a diff and its evidence fit a room


async def quotes_for(db: Reader, scope: Scope, proposal: Proposal) -> list[Quote]:
    """As far as this scope may read them."""
    if _sent_to(scope, proposal):
        return list(proposal.quotes)
    found = await proposals.quotes(db, scope, proposal.evidence)
    return [replace(quote, text=_excerpt(quote.text)) for quote in found[-QUOTES_SHOWN:]]


async def any_erased(db: Reader, scope: Scope, proposal: Proposal) -> bool:
    """Whether words that this scope could have read are gone."""
    if _sent_to(scope, proposal):
        return len(proposal.quotes) < len(proposal.evidence)
    if not proposal.explains_itself_to(scope):
        return False
    return (await proposals.standing_words(db, proposal.evidence)).keys() != set(proposal.evidence)


async def still_said(db: Reader, quotes: Sequence[Quote]) -> list[Quote]:
    words = await proposals.standing_words(db, [quote.message_id for quote in quotes])
    return [quote for quote in quotes if quote.text == _excerpt(words.get(quote.message_id, ""))]


async def follow_messages(tx: Transaction, ids: Sequence[int]) -> None:
    """An edit erases the copy too, since nobody chose to share the new words."""
    changed = set(ids)
    for id_, quotes in (await proposals.all_quotes(tx)).items():
        if any(quote.message_id in changed for quote in quotes):
            proposals.set_quotes(tx, id_, await still_said(tx, quotes))


def _sent_to(scope: Scope, proposal: Proposal) -> bool:
    return bool(proposal.shares) and scope.person.role is Role.OWNER and scope.room is None


def _excerpt(text: str) -> str:
    return shortened(mask_secrets(text[: QUOTE_LIMIT * 8]), QUOTE_LIMIT)
