"""Which messages a lesson rests on. The code finds them, since the model could claim anything."""

import asyncio

from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Kind
from talaria.core.learning.likeness import coverage, gist
from talaria.core.learning.proposal import UNATTENDED, Change, Doubt, Proposal
from talaria.core.learning.routing import audience_for, check_may_teach
from talaria.core.learning.scans import seen_once
from talaria.core.learning.scans.phrases import sentences
from talaria.core.markup import shortened, storable
from talaria.core.parts import Message
from talaria.core.ports import Reader
from talaria.core.store import proposals
from talaria.core.turn import Turn

MESSAGES_SEARCHED = 60
MESSAGES_CITED = 4
CHARACTERS_SEARCHED = 20_000  # of one message
REASON_LIMIT = 500
SUPPORT = 0.3  # the share of a lesson's words that a message must hold to count as its source


@valueclass
class Grounds:
    """What stands behind something that a model wants to save."""

    turn: Turn
    author_id: str
    author: str
    evidence: tuple[int, ...]
    doubts: tuple[Doubt, ...]
    widest: str  # the widest audience that it may go to

    def proposal(
        self, kind: Kind, audience: str, changes: tuple[Change, ...], reason: str
    ) -> Proposal:
        turn = self.turn
        usual = "Noticed while reviewing" if turn.origin in UNATTENDED else "Learned in"
        return Proposal(
            turn.scope.profile,
            audience,
            kind,
            changes,
            origin=turn.origin,
            author=self.author,
            author_id=self.author_id,
            reason=shortened(storable(reason), REASON_LIMIT) or f"{usual} a conversation",
            evidence=self.evidence,
            taught_in=turn.scope.audience,
            session_id=turn.session.id,
            doubts=self.doubts,
        )


async def grounds_for(db: Reader, turn: Turn, text: str, *, is_fact: bool) -> Grounds:
    """`is_fact` says that the text is all there is to the change, so its words can vouch for it."""
    root = turn.root  # a subagent's brief is a model's writing, and no evidence
    check_may_teach(root.session)
    if root.origin == "trial":
        raise Invalid("Nothing is saved during a trial.")
    said = [m for m in root.messages if m.id and m.role in ("user", "heard")][-MESSAGES_SEARCHED:]
    claim = gist(text) - gist(turn.scope.person.name)
    support = await asyncio.to_thread(_support, claim, said)
    cited = _cited(turn, said, support)
    speakers = {message.person_id for message in cited} - {turn.scope.person.id}
    teachers = [await proposals.role_of(db, id_) for id_ in speakers] if turn.scope.room else []
    own_words = is_fact and any(support[m.id] == 1 for m in said if m.role == "user")
    once = is_fact and await asyncio.to_thread(_tell_of_one_sighting, cited, claim)
    doubts: dict[Doubt, bool] = {
        "outside": turn.holds_outside and not own_words,
        "guest": turn.scope.room is not None and "guest" in (turn.scope.person.role, *teachers),
        "once": once,
    }
    # A review reads many people's turns, so the credit goes to whoever spoke.
    source = cited[-1] if cited and turn.scope.room and turn.origin in UNATTENDED else None
    return Grounds(
        turn,
        (source.person_id or "") if source else turn.scope.person.id,
        source.author if source else turn.scope.person.name,
        tuple(message.id for message in cited),
        tuple(doubt for doubt, holds in doubts.items() if holds),
        audience_for(turn.scope, teachers),
    )


def _support(claim: frozenset[str], said: list[Message]) -> dict[int, float]:
    """The share of the claim's words that each message holds, by its id."""
    return {m.id: coverage(claim, gist(m.text[:CHARACTERS_SEARCHED])) for m in said}


def _cited(turn: Turn, said: list[Message], support: dict[int, float]) -> list[Message]:
    best = max(support.values(), default=0)
    if best >= SUPPORT:
        return [message for message in said if support[message.id] >= best * 0.9][-MESSAGES_CITED:]
    asked = [message for message in said if message.role == "user"]
    if turn.origin in UNATTENDED:  # any of the speakers may have been the source
        return sorted({m.person_id: m for m in asked}.values(), key=lambda message: message.id)
    return asked[-1:]


def _tell_of_one_sighting(cited: list[Message], claim: frozenset[str]) -> bool:
    return any(
        coverage(claim, gist(sentence)) >= 0.5 and seen_once(sentence)
        for message in cited
        for sentence in sentences(message.text[:CHARACTERS_SEARCHED])
    )
