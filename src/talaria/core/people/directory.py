"""The people whom the assistant knows."""

from dataclasses import replace
from functools import partial

from talaria.config.loading import Config
from talaria.config.settings import identity as identity_of
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.ids import unused_id
from talaria.core.people.roles import role_in, standing_role
from talaria.core.ports import Reader, Transaction
from talaria.core.store import people as store
from talaria.core.store.conversations import Conversation
from talaria.core.store.people import Identity, Record
from talaria.core.types import LOCAL_OWNER, LOCAL_PLATFORMS, Person, Role, Room, Scope, Sender

_LOCAL = Record(LOCAL_OWNER, "Owner", Role.OWNER)


@serviceclass
class People:
    config: Config
    clock: Clock

    async def refresh(self, tx: Transaction) -> None:
        """Bring the stored roles into line with the settings, which may have changed."""
        await self.ensure_local_owner(tx)
        for record in await store.everyone(tx):
            if record.role != standing_role(record, self.config()):
                self.save(tx, record)

    async def ensure_local_owner(self, tx: Transaction) -> None:
        if await store.by_id(tx, LOCAL_OWNER) is None:
            self.save(tx, _LOCAL)

    async def identify(self, tx: Transaction, platform: str, sender: Sender) -> tuple[Record, bool]:
        """Who wrote, and whether they are stored. A known person's details are kept current."""
        if platform in LOCAL_PLATFORMS:
            return await store.by_id(tx, LOCAL_OWNER) or _LOCAL, True
        workspace = sender.workspace and f"{platform}:{sender.workspace}"
        seen = Identity(identity_of(platform, sender.id), sender.name, workspace, sender.groups)
        record = await store.by_identity(tx, seen.id)
        if record is None:
            return await self._newcomer(tx, seen), False
        if seen in record.identities and record.role == standing_role(record, self.config()):
            return record, True
        before = next(identity for identity in record.identities if identity.id == seen.id)
        identities = tuple(seen if i.id == seen.id else i for i in record.identities)
        name = seen.name if record.name == before.name else record.name
        return self.save(tx, replace(record, identities=identities, name=name)), True

    async def enrol(self, tx: Transaction, identity: Identity, role: Role | None = None) -> Record:
        """Store somebody before they write, as pairing and importing do."""
        record = await store.by_identity(tx, identity.id) or await self._newcomer(tx, identity)
        return self.save(tx, replace(record, granted=role.value) if role else record)

    def save(self, tx: Transaction, record: Record) -> Record:
        record = replace(record, role=standing_role(record, self.config()))
        store.save(tx, record, self.clock.now())
        return record

    def admitted(self, record: Record, room: Room | None) -> Person | None:
        role = role_in(record, room, self.config())
        return Person(record.id, record.name, role, record.timezone) if role else None

    async def admits(self, reader: Reader, identity: str) -> bool:
        """Whether this account would be answered in a private chat."""
        unknown = Record("", "", identities=(Identity(identity, ""),))
        return self.admitted(await store.by_identity(reader, identity) or unknown, None) is not None

    async def scope(self, reader: Reader, person_id: str, where: Conversation) -> Scope | None:
        """A person's scope in a conversation; None if they are not, or no longer, admitted."""
        record = await store.by_id(reader, person_id)
        person = self.admitted(record, where.room) if record else None
        if person is None:
            return None
        scope = Scope(where.session.profile, person, where.room)
        return scope if scope.audience == where.session.audience else None

    async def _newcomer(self, tx: Transaction, identity: Identity) -> Record:
        """An only owner is the person at the terminal too, so that both know the same."""
        if self.config().owners == (identity.id,):
            local = await store.by_id(tx, LOCAL_OWNER) or _LOCAL
            if not local.identities:
                return replace(local, name=identity.name, identities=(identity,))
        return await new_person(tx, identity)


async def new_person(tx: Transaction, identity: Identity) -> Record:
    """Not yet stored."""
    id_ = await unused_id(partial(store.by_id, tx))
    return Record(id_, identity.name, identities=(identity,))
