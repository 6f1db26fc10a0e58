from contextlib import asynccontextmanager

from tests.adapters.chat.channels.driver import ChannelDriver
from tests.adapters.chat.conformance.driver import PEOPLE
from tests.fakes.discord import GENERAL, SEND, FakeDiscord


@asynccontextmanager
async def connect(tmp_path):
    async with FakeDiscord() as server:
        users = [str(1001 + person) for person in PEOPLE]
        yield ChannelDriver(server, "discord", users, GENERAL, SEND)
