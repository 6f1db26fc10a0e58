"""Commands about who somebody is and what they may do."""

import asyncio
from dataclasses import replace

from talaria.config.settings import identity as identity_of
from talaria.config.settings import zone_named
from talaria.core.classes import serviceclass
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.conversation.outbox import Outbox
from talaria.core.errors import Invalid, WrongUsage
from talaria.core.markup import literal
from talaria.core.people.accounts import Accounts
from talaria.core.people.codes import Codes
from talaria.core.people.directory import People
from talaria.core.people.roles import is_fixed_owner
from talaria.core.ports import Database, Reader, Transaction
from talaria.core.store import marks
from talaria.core.store import people as store
from talaria.core.store.people import BLOCKED, Identity, Record
from talaria.core.types import LOCAL_OWNER, Button, Outgoing, Place, Role

CONFIRM_SECONDS = 600


@serviceclass
class OwnCommands:
    """What people do for themselves."""

    db: Database
    people: People
    accounts: Accounts
    codes: Codes

    def all(self) -> list[Command]:
        return [
            Command("whoami", "Show who I take you for", self.whoami, read_only=True),
            Command("link", "Join this account to another of yours", self.link, "[CODE]"),
            Command("unlink", "Part this account from your others", self.unlink, "[ACCOUNT]"),
            Command("sethome", "Get your notices in this chat", self.sethome),
            Command("timezone", "Show or set your time zone", self.timezone, "[ZONE]"),
            Command("forgetme", "Erase your notes and history", self.forgetme),
        ]

    async def whoami(self, call: Call) -> Reply:
        person, record = call.scope.person, await _own(self.db, call)
        here = [
            i for i in record.identities if not call.scope.room or i.platform == call.place.platform
        ]
        accounts = [identity.id for identity in here]
        lines = [
            f"You are {literal(person.name)} ({person.role}).",
            f"- Id: `{person.id}`",
            f"- Accounts: {literal(', '.join(accounts)) or 'this machine'}",
            f"- Profile: {literal(call.scope.profile)}",
            f"- This chat: {literal(call.place.key)}",
        ]
        data = {"id": person.id, "name": person.name, "role": person.role, "accounts": accounts}
        return Reply("\n".join(lines), data=data)

    async def link(self, call: Call) -> Reply:
        async with self.db.transaction() as tx:
            if call.scope.room:
                spent = await self.codes.find(tx, "link", call.text)
                void = " Others saw that code, so it no longer works." if spent else ""
                return Reply(f"Linking works only in a private chat.{void}")
            if not call.text:
                code = self.codes.issue(tx, "link", call.scope.person.id)
                return Reply(
                    f"Send `/link {code}` to me from your other account, within ten minutes."
                    " Whoever sends it can read your notes and chats, so give it to nobody."
                )
            subject = (await self.codes.take(tx, "link", call.text)).subject
            if subject == call.scope.person.id:
                raise Invalid("Send that code from your other account.")
            linked = await self.accounts.link(tx, await _own(tx, call), subject)
        accounts = literal(", ".join(identity.id for identity in linked.identities))
        return Reply(f"Linked. These are now one person: {accounts}.")

    async def unlink(self, call: Call) -> Reply:
        _only_in_private(call)
        async with self.db.transaction() as tx:
            record = await _own(tx, call)
            wanted = call.text.lower() or call.place.platform
            found = [i for i in record.identities if wanted in (i.id.lower(), i.platform)]
            if len(found) != 1:
                raise Invalid("Name the account, as /whoami lists it: `/unlink telegram:1001`.")
            if not call.text and record.id == LOCAL_OWNER and len(record.identities) == 1:
                raise Invalid(
                    "This account is linked only to the terminal and the web chat, which would"
                    f" keep your notes and history. To go on, send `/unlink {found[0].id}`."
                )
            await self.accounts.unlink(tx, record, found[0])
        return Reply(
            f"Unlinked {literal(found[0].id)}. Notes and history stay with the other accounts."
        )

    async def sethome(self, call: Call) -> Reply:
        _only_in_private(call)
        async with self.db.transaction() as tx:
            store.set_home(tx, call.scope.person.id, call.place.key)
        return Reply("This is now your home chat: your notices will come here.")

    async def timezone(self, call: Call) -> Reply:
        if not call.text:
            zone = self.people.config.zone(call.scope.profile, call.scope.person.timezone)
            return Reply(
                f"Your time zone is {literal(str(zone))}. Change it with `/timezone Europe/Lisbon`."
            )
        try:
            name = (await asyncio.to_thread(zone_named, call.text)).key  # it may list every zone
        except ValueError as error:
            raise Invalid(f"{error}.") from None
        async with self.db.transaction() as tx:
            self.people.save(tx, replace(await _own(tx, call), timezone=name))
        return Reply(f"Your time zone is now {literal(name)}.")

    async def forgetme(self, call: Call) -> Reply:
        person, now = call.scope.person, self.people.clock.now()
        mark = f"forgetme:{person.id}"
        async with self.db.transaction() as tx:
            asked_at = float(await marks.get(tx, mark) or 0)
            if call.text.lower() not in ("confirm", "yes") or now - asked_at > CONFIRM_SECONDS:
                marks.put(tx, mark, str(now), now)
                return Reply(
                    "This erases your notes, your chats with me and what you said in rooms, on all"
                    " your accounts. It cannot be undone. To go on, send `/forgetme confirm`.",
                    ((Button("Confirm", "/forgetme confirm"),),),
                    personal=True,
                )
            marks.remove(tx, mark)
            await self.accounts.forget(tx, person.id, call.place.key)
        await self.db.scrub()
        return Reply("Done. Your notes and history are erased.")


@serviceclass
class PeopleCommands:
    """What owners do for others."""

    db: Database
    people: People
    codes: Codes
    outbox: Outbox

    def all(self) -> list[Command]:
        owner = Role.OWNER
        return [
            Command("pair", "List who asks to talk to me", self.waiting, "", owner, read_only=True),
            Command("pair approve", "Admit somebody", self.approve, "CODE", owner),
            Command(
                "people", "List who may talk to me", self.list_people, "", owner, read_only=True
            ),
            Command("people role", "Give a role", self.role, "WHO owner|member|guest", owner),
            Command("people block", "Ignore somebody", self.block, "WHO", owner),
            Command("people remove", "Take back a role or a block", self.remove, "WHO", owner),
        ]

    async def waiting(self, call: Call) -> Reply:
        codes = await store.live_codes(self.db, "pair", self.people.clock.now())
        lines = [f"- `{c.code}` {literal(c.name)} ({literal(c.subject)})" for c in codes]
        text = "\n".join([*lines, "", "Admit one with `/pair approve CODE`."])
        data = [{"code": c.code, "name": c.name, "account": c.subject} for c in codes]
        return Reply(text if codes else "Nobody is waiting.", data=data, personal=bool(codes))

    async def approve(self, call: Call) -> Reply:
        async with self.db.transaction() as tx:
            code = await self.codes.take(tx, "pair", call.text)
            identity = Identity(code.subject, code.name)
            # An owner may have decided about them since the code was given.
            known = await store.by_identity(tx, identity.id)
            if known and known.granted == BLOCKED:
                raise Invalid(f"{known.name} is blocked. `/people remove {known.id}` lifts that.")
            if known and known.role:
                return Reply(f"{literal(known.name)} is admitted already ({known.role}).")
            await self.people.enrol(tx, identity, Role.MEMBER)
            welcome = Outgoing("You are in. What can I do for you?", kind="command")
            self.outbox.put(tx, Place(identity.platform, code.conversation), welcome)
        return Reply(f"{literal(code.name)} is now a member.")

    async def list_people(self, call: Call) -> Reply:
        if call.text:
            raise WrongUsage("Use `/people`, or `/people role`, `block` or `remove`.")
        data = [
            {
                "id": record.id,
                "name": record.name,
                "role": record.role or record.granted or "none",
                "accounts": [identity.id for identity in record.identities],
            }
            for record in await store.everyone(self.db)
        ]
        lines = [
            f"- `{row['id']}` {literal(str(row['name']))}: {row['role']}"
            f" ({literal(', '.join(row['accounts'])) or 'this machine'})"
            for row in data
        ]
        return Reply("\n".join(lines), data=data, personal=True)

    async def role(self, call: Call) -> Reply:
        who, _, role = call.text.rpartition(" ")
        if not who or role.lower() not in tuple(Role):
            raise WrongUsage("Use `/people role WHO owner|member|guest`.")
        return await self._grant(who, role.lower())

    async def block(self, call: Call) -> Reply:
        return await self._grant(call.text, BLOCKED)

    async def remove(self, call: Call) -> Reply:
        return await self._grant(call.text, None)

    async def _grant(self, who: str, granted: str | None) -> Reply:
        async with self.db.transaction() as tx:
            record = await self._named(tx, who.strip(" `"))
            if is_fixed_owner(record, self.people.config()):
                raise Invalid(f"{record.name} is an owner by the settings; change `owners` there.")
            record = self.people.save(tx, replace(record, granted=granted))
        name = literal(record.name)
        if granted is None and record.role:
            return Reply(
                f"{name} is still a {record.role}, by the settings. `/people block` shuts them out."
            )
        return Reply(f"{name} is now: {granted or 'not admitted'}.")

    async def _named(self, tx: Transaction, who: str) -> Record:
        """By id or account, which need not have written yet. Anybody can take any name."""
        everyone, wanted = await store.everyone(tx), who.lower()
        found = [record for record in everyone if wanted in _ids_of(record)]
        platform, _, user = who.partition(":")
        platform = platform.lower()
        if not found and user and self.people.config().platform(platform):
            return await self.people.enrol(tx, Identity(identity_of(platform, user), user))
        found = found or [record for record in everyone if record.name.lower() == wanted]
        if len(found) != 1:
            raise Invalid("Name one person, by the id or account that /people lists.")
        return found[0]


def _ids_of(record: Record) -> set[str]:
    accounts = (name for identity in record.identities for name in (identity.id, identity.user_id))
    return {record.id, *map(str.lower, accounts)}


async def _own(reader: Reader, call: Call) -> Record:
    record = await store.by_id(reader, call.scope.person.id)
    assert record
    return record


def _only_in_private(call: Call) -> None:
    if call.scope.room:
        raise Invalid("That works only in a private chat.")
