"""What joins a person's words before the model sees them. It is stored, and replayed unchanged."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import structlog

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.conversation.attachments import Attachments
from talaria.core.conversation.claims import Claim
from talaria.core.conversation.platforms import Platforms
from talaria.core.conversation.sizes import text_tokens
from talaria.core.errors import TalariaError
from talaria.core.hooks import Hooks
from talaria.core.markup import storable
from talaria.core.masking import Masker
from talaria.core.parts import Context, Message, ModelInfo, Outside, Part, Text
from talaria.core.ports import Database
from talaria.core.store import messages
from talaria.core.store.inbox import Received
from talaria.core.turn import Turn
from talaria.core.types import Inbound, Said

log = structlog.get_logger()

EARLIER_MESSAGES = 100
EARLIER_CHARACTERS = 24_000
EARLIER_SECONDS = 15
_FORWARDED = "Unless they ask for something else, summarise it and list the actions it asks for."


@serviceclass
class Preparation:
    db: Database
    config: Config
    platforms: Platforms
    attachments: Attachments
    hooks: Hooks
    mask: Masker

    async def prepare(self, claim: Claim, model: ModelInfo) -> tuple[list[Message], list[str]]:
        """Fill out the turn's messages. Returns them, and what the sender has to be told."""
        turn, problems = claim.turn, []
        prepared = list(turn.own)
        share = model.context_tokens // 2 // len(claim.entries)
        for index, (message, entry) in enumerate(zip(prepared, claim.entries, strict=False)):
            reading = await self.attachments.read(turn, entry.received.inbound)
            problems += reading.problems
            earlier = [] if index else await self._earlier(claim, model)
            added = [*earlier, *self._surroundings(turn, entry.received), *reading.parts]
            added = _fitted(added, share)
            prepared[index] = replace(message, parts=(*map(self._clean, added), *message.parts))
        _put_back(turn, prepared)
        if prepared and (riders := await self._riders(turn)):
            prepared[-1] = replace(prepared[-1], parts=(*riders, *prepared[-1].parts))
            _put_back(turn, prepared)
        return prepared, problems

    async def _riders(self, turn: Turn) -> list[Part]:
        found = [await hook(turn) for hook in self.hooks.riders]
        return [self._clean(replace(rider, passing=True)) for rider in found if rider]

    def _surroundings(self, turn: Turn, received: Received) -> list[Part]:
        inbound, person = received.inbound, turn.scope.person
        when = self._time(turn, inbound.sent_at, "%A %Y-%m-%d %H:%M %Z")
        parts: list[Part] = [Context(f"From {person.name} ({person.role}), {when}", "message")]
        if quoted := inbound.quoted:
            source, text = "the message that this replies to", f"{quoted.author}: {quoted.text}"
            parts.append(Outside(source, text) if inbound.room else Context(text, source))
        parts += [Outside(f"forwarded from {said.author}", said.text) for said in inbound.forwarded]
        if inbound.forwarded and not inbound.filed:
            parts.append(Context(_FORWARDED, "task"))
        return [*parts, *received.context]

    async def _earlier(self, claim: Claim, model: ModelInfo) -> list[Part]:
        """What was said here, or sent here by a job, since the last turn."""
        turn, heard = claim.turn, []
        if claim.conversation.unread:
            since = (m.id for m in turn.messages if m.person_id and m.turn_id != turn.id)
            heard = await messages.heard(
                self.db, turn.session.id, max(since, default=0), EARLIER_MESSAGES
            )
        parts = [part for message in heard for part in message.parts if not isinstance(part, Text)]
        if turn.scope.room is None or turn.errand:
            return list(parts)
        talk = await self._history(claim, claim.entries[0].received.inbound)
        if talk is None:
            talk = [Said(m.author, m.text, m.sent_at) for m in heard if m.text]
        lines = [
            f"[{self._time(turn, said.sent_at, '%a %H:%M')}] {said.author}: {said.text}"
            for said in talk
        ]
        text = "\n".join(lines)[-min(EARLIER_CHARACTERS, model.context_tokens) :]
        return [*parts, Outside("earlier messages in this room", text)] if text else list(parts)

    async def _history(self, claim: Claim, inbound: Inbound) -> Sequence[Said] | None:
        if (adapter := self.platforms.get(inbound.place.platform)) is None:
            return None
        after, before = claim.conversation.last_asked, inbound.message_id
        try:
            async with asyncio.timeout(EARLIER_SECONDS):
                return await adapter.earlier(inbound.place, after, before, EARLIER_MESSAGES)
        except (TalariaError, TimeoutError) as error:
            log.warning("A room's history could not be read", reason=str(error))
            return None

    def _time(self, turn: Turn, at: float | None, form: str) -> str:
        zone = self.config.zone(turn.scope.profile, turn.scope.person.timezone)
        return "earlier" if at is None else datetime.fromtimestamp(at, zone).strftime(form)

    def _clean(self, part: Part) -> Part:
        if not isinstance(part, Text | Context | Outside):
            return part
        safe = self.mask(storable(part.text))
        return part if safe == part.text else replace(part, text=safe)


def _fitted(parts: list[Part], tokens: int) -> list[Part]:
    """Cut the longest outside content first, since compression cannot shrink the newest message."""
    sizes = {n: text_tokens(part.text) for n, part in enumerate(parts) if isinstance(part, Outside)}
    fitted = list(parts)
    for done, index in enumerate(sorted(sizes, key=sizes.__getitem__)):
        part, allowed = parts[index], min(sizes[index], tokens // (len(sizes) - done))
        tokens -= allowed
        if allowed < sizes[index] and isinstance(part, Outside):
            kept = len(part.text) * allowed // sizes[index]
            note = f"[Only the first {kept:,} of {len(part.text):,} characters fit. Say so.]"
            fitted[index] = replace(part, text=f"{part.text[:kept]}\n{note}")
    return fitted


def _put_back(turn: Turn, prepared: list[Message]) -> None:
    by_id = {message.id: message for message in prepared}
    turn.messages = [by_id.get(message.id, message) for message in turn.messages]
