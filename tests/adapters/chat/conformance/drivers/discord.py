from contextlib import asynccontextmanager

from tests.adapters.chat.conformance.driver import PEOPLE, Driver, Seen
from tests.fakes.channels import Hangup, Refusal
from tests.fakes.discord import GENERAL, SEND, FakeDiscord

USERS = [str(1001 + person) for person in PEOPLE]


@asynccontextmanager
async def connect(tmp_path):
    async with FakeDiscord() as server:
        yield DiscordDriver(server)


class DiscordDriver(Driver):
    def __init__(self, server):
        self.server = server
        settings = server.settings | {"allow": ",".join(USERS)}
        self.env = {f"TALARIA_DISCORD__{key.upper()}": value for key, value in settings.items()}

    async def say(self, person, text):
        await self.server.until(lambda: self.server.logins)  # a first start reads no history
        return self.server.say(USERS[person], text)

    async def redeliver(self, message):
        self.server.emit("MESSAGE_CREATE", message)

    def seen(self, person):
        return self._seen(self.server.direct(USERS[person]))

    def throttle(self, seconds):
        self.server.fail_once(SEND, Refusal(retry_after=seconds))

    def cut_off(self):
        self.server.fail_once(SEND, Hangup(performed=True))

    async def say_in_room(self, person, text, *, addressed):
        await self.server.until(lambda: self.server.logins)
        self.server.say(USERS[person], text, channel=GENERAL, mention=addressed)

    def seen_in_room(self):
        return self._seen(GENERAL)

    def pings(self):
        return self.server.pings

    async def press(self, person, label):
        chat = self.server.direct(USERS[person])
        *_, message = (m for m in self.server.visible(chat) if label in m.buttons)
        await self.server.until(lambda: self.server.connected)  # Discord keeps no press for later
        self.server.press(USERS[person], message, label)

    def _seen(self, chat):
        return [Seen(message.text, tuple(message.buttons)) for message in self.server.visible(chat)]
