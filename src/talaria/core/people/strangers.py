"""What somebody who is not admitted can do in a private chat: ask to pair, or show a code."""

from dataclasses import replace

from talaria.core.classes import serviceclass
from talaria.core.commands.registry import parse
from talaria.core.conversation.notices import Notices
from talaria.core.conversation.outbox import Outbox
from talaria.core.errors import Invalid
from talaria.core.markup import literal
from talaria.core.people.accounts import Accounts
from talaria.core.people.codes import LENGTH, Codes
from talaria.core.people.directory import People
from talaria.core.ports import Transaction
from talaria.core.store.people import BLOCKED, Record
from talaria.core.types import Button, Inbound, Outgoing, Role


@serviceclass
class Doorway:
    people: People
    accounts: Accounts
    codes: Codes
    outbox: Outbox
    notices: Notices

    async def crown(self, tx: Transaction, inbound: Inbound, record: Record) -> bool:
        """Make an owner of whoever sends the code that `talaria setup` showed."""
        words = inbound.text.split()
        if not 0 < len(words) <= 2 or len(words[-1]) != LENGTH or record.granted == BLOCKED:
            return False
        if not (code := await self.codes.find(tx, "owner", words[-1])):
            return False
        owner = self.people.save(tx, replace(record, granted=Role.OWNER.value))
        await self.accounts.link(tx, owner, code.subject)
        self._answer(tx, inbound, "You are now my owner. Say hello, or send /help.")
        return True

    async def answer(
        self, tx: Transaction, inbound: Inbound, record: Record, *, pair: bool
    ) -> None:
        if record.granted == BLOCKED:
            return
        name, rest = parse(inbound.text) or ("", "")
        if name == "link" and (code := await self.codes.find(tx, "link", rest)):
            self._answer(tx, inbound, await self._link(tx, record, code.subject))
        elif pair:
            await self._offer_pairing(tx, inbound)

    async def _link(self, tx: Transaction, record: Record, person_id: str) -> str:
        """A refusal is an answer. Raised here, it would hold up the platform's other messages."""
        try:
            linked = await self.accounts.link(tx, self.people.save(tx, record), person_id)
        except Invalid as error:
            return str(error)
        return f"Linked. You are {literal(linked.name)} here too."

    async def _offer_pairing(self, tx: Transaction, inbound: Inbound) -> None:
        identity = f"{inbound.place.platform}:{inbound.sender.id}"
        if not await self.codes.may_pair(tx, identity):
            return
        code = self.codes.issue(tx, "pair", identity, inbound.sender.name, inbound.place.chat)
        command = f"/pair approve {code}"
        ask = f"I don't know you yet. Ask my owner to send me `{command}` within the hour."
        self._answer(tx, inbound, ask)
        request = f"{literal(inbound.sender.name)} ({literal(identity)}) asks to talk to me."
        await self.notices.tell_owners(tx, Outgoing(request, ((Button("Approve", command),),)))

    def _answer(self, tx: Transaction, inbound: Inbound, text: str) -> None:
        self.outbox.answer(tx, inbound, Outgoing(text, kind="command"))
