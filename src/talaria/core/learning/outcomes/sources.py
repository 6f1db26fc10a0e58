"""Which run a skill was learned from."""

from collections.abc import Sequence

from talaria.core.learning.proposal import Proposal
from talaria.core.learning.review.briefs import MEMORY_TOOLS, SKILL_TOOLS
from talaria.core.parts import Message
from talaria.core.ports import Reader
from talaria.core.store import outcomes
from talaria.core.store.outcomes import PastTurn

TURNS_BACK = 5
LEARNING_TOOLS = MEMORY_TOOLS | SKILL_TOOLS


async def source_of(db: Reader, proposal: Proposal) -> PastTurn | None:
    """The evidence is often "save that" or a correction, so look back for the work itself."""
    for past in await outcomes.turns_until(db, proposal.evidence, TURNS_BACK):
        if did_work(await outcomes.steps_of(db, past)):
            return past
    return None


def did_work(messages: Sequence[Message]) -> bool:
    return any(call.name not in LEARNING_TOOLS for message in messages for call in message.calls)
