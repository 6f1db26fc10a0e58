"""Who Hermes's users are here, and whose each of its chats is."""

from collections.abc import Iterator, Sequence

from talaria.adapters.hermes.destination import Destination
from talaria.adapters.hermes.records import CronJob, Origin
from talaria.adapters.hermes.source import Profile
from talaria.adapters.hermes.state import Talk
from talaria.config.home import DEFAULT_PROFILE
from talaria.config.settings import PLATFORMS, identity
from talaria.core.classes import serviceclass, valueclass
from talaria.core.conversation.sessions import Sessions
from talaria.core.markup import counted, storable
from talaria.core.people.accounts import Accounts
from talaria.core.ports import Transaction
from talaria.core.store import conversations, people
from talaria.core.store.people import Identity, Record
from talaria.core.types import LOCAL_OWNER, Place, Role, Room, person_audience

_LOCAL_SOURCES = ("cli", "tui", "desktop", "acp", "local", "tool", "subagent", "api_server")


@valueclass
class Chat:
    """With neither a user nor a room, it is the local owner's."""

    place: Place
    user: Identity | None = None
    room: Room | None = None


@valueclass
class Party:
    """A chat's audience and its speaker, as stored here."""

    audience: str
    person: Record


class Chats:
    """Hermes records a chat in several places, and each of them may leave something out."""

    def __init__(self, profile: Profile, owners: Sequence[str]) -> None:
        self._profile = profile
        self._owners = owners
        self._known = {
            (platform, channel.id): Origin(chat_type=channel.type, chat_name=channel.name)
            for platform, channels in profile.directory.platforms.items()
            for channel in channels
        }
        self.names: dict[str, str] = {}
        """Of every account that was paired or has written, by its identity."""
        for platform, users in profile.paired.items():
            self.names |= {identity(platform, storable(u)): p.user_name for u, p in users.items()}
        for origin in (talk.first.origin for talk in profile.talks):
            if origin.chat_type:
                self._known[origin.platform, origin.chat_id] = origin
            if origin.user_id:
                id_ = identity(origin.platform, origin.user_id)
                self.names[id_] = origin.user_name or self.names.get(id_, "")

    @property
    def local(self) -> Chat:
        return Chat(Place("web", self._profile.name))

    def at(self, origin: Origin) -> Chat | None:
        """None if its platform is not one of ours, or it cannot be told whose it is."""
        platform, chat = origin.platform.lower(), origin.chat_id
        if platform in _LOCAL_SOURCES:
            return self.local
        known = self._known.get((platform, chat), Origin())
        private = _is_private(platform, chat, origin.chat_type or known.chat_type)
        user_id = origin.user_id
        if private and not user_id:
            user_id = chat if platform in ("telegram", "email") else known.user_id
        id_ = identity(platform, user_id)
        user = Identity(id_, self.names.get(id_) or user_id) if user_id else None
        if platform not in PLATFORMS and not (private and id_ in self._owners):
            return None
        chat = chat.lower() if platform == "email" else chat
        place = Place(platform, chat, "" if origin.thread_id == chat else origin.thread_id)
        if private:
            return Chat(place, user) if user else None
        return Chat(place, user, Room(platform, chat, origin.chat_name or known.chat_name))

    def of_talk(self, talk: Talk) -> Chat | None:
        session = talk.first
        while talk.parent and not session.user_id and not session.chat_id:
            talk = talk.parent
            session = talk.first
        if session.source != "cron":
            return self.at(session.origin)
        jobs = (job for job in self._profile.jobs if session.id.startswith(job.session_prefix))
        return next(map(self.of_job, jobs), None)

    def of_job(self, job: CronJob) -> Chat | None:
        origin = job.origin
        return self.at(origin) if isinstance(origin, Origin) and origin.platform else self.local

    def named(self, target: str) -> Chat | None:
        """The chat that `platform[:chat[:thread]]` stands for; with no chat, the home channel."""
        platform, chat, thread, *_ = (*target.split(":"), "", "")
        if not chat:
            env, prefix = self._profile.env, f"{platform.upper()}_HOME"
            chat = env.get(f"{prefix}_CHANNEL") or env.get(f"{prefix}_ADDRESS", "")
            thread = env.get(f"{prefix}_CHANNEL_THREAD_ID", "")
        return self.at(Origin(platform=platform, chat_id=chat, thread_id=thread)) if chat else None

    def homes(self) -> Iterator[Chat]:
        """The home channels that are somebody's private chat."""
        chats = filter(None, map(self.named, PLATFORMS))
        return (chat for chat in chats if not chat.room)


def _is_private(platform: str, chat: str, chat_type: str) -> bool:
    """A session too old to name its chat goes to its user, who took part in it wherever it was."""
    if not chat or platform == "email":
        return True
    if platform == "slack":  # Hermes calls a group DM a DM too
        return chat.startswith("D")
    if platform == "telegram":
        return chat.isdecimal()
    return chat_type in ("dm", "private")


@serviceclass
class Audiences:
    to: Destination
    accounts: Accounts
    sessions: Sessions

    async def party(self, tx: Transaction, chat: Chat) -> Party:
        """Storing somebody admits nobody. A room is private until its platform says otherwise."""
        person = await (self._stored(tx, chat.user) if chat.user else people.by_id(tx, LOCAL_OWNER))
        assert person
        if chat.room and not await conversations.knows_room(tx, chat.room):
            conversations.save_room(tx, chat.room)
        return Party(chat.room.audience if chat.room else person_audience(person.id), person)

    async def opened(self, tx: Transaction, chat: Chat) -> Party:
        """The same, with a conversation at its place for messages to be sent to."""
        party = await self.party(tx, chat)
        if await conversations.get(tx, chat.place.key) is None:
            await self.sessions.open(tx, chat.place, party.audience)
        return party

    async def make_owner(self, account: Identity) -> None:
        """Make it an account of the local owner's, with all that it has here already."""
        async with self.to.step() as tx:
            await self.accounts.link(tx, await self._stored(tx, account), LOCAL_OWNER)

    async def admit_paired(self, profile: Profile) -> None:
        for platform, users in profile.paired.items():
            what = f"{counted(len(users), 'paired user')} on {platform}"
            if users and platform not in PLATFORMS:
                self.to.tally.leave(what, "Talaria does not serve that platform")
            elif users and profile.name != DEFAULT_PROFILE:
                why = f"access is to all profiles; to give it, add them to {platform}.allow"
                self.to.tally.leave(f"{what} ({', '.join(users)})", why)
            else:
                for user, paired in users.items():
                    id_ = identity(platform, storable(user))
                    await self._admit(Identity(id_, paired.user_name or storable(user)))

    async def set_homes(self, chats: Chats) -> None:
        for chat in chats.homes():
            key = self.to.key("home", chat.place.key)
            async with self.to.step() as tx:
                if await self.to.receipt(tx, key) is None:
                    person = (await self.opened(tx, chat)).person
                    if not any(chosen for _, chosen in await people.private_chats(tx, person.id)):
                        people.set_home(tx, person.id, chat.place.key)
                    self.to.give_receipt(tx, key)

    async def _admit(self, account: Identity) -> None:
        key = self.to.key("paired", account.id)
        async with self.to.step() as tx:
            new = await self.to.receipt(tx, key) is None
            if new and (await self._stored(tx, account)).granted:
                self.to.tally.leave(f"paired user {account.id}", "their standing here stays")
                return
            if new:
                await self.accounts.people.enrol(tx, account, Role.MEMBER)
                self.to.give_receipt(tx, key)
            self.to.tally.count("paired user", new=new)

    async def _stored(self, tx: Transaction, account: Identity) -> Record:
        known = await people.by_identity(tx, account.id)
        return known or await self.accounts.people.enrol(tx, account)
