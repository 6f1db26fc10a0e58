from contextlib import asynccontextmanager

from tests.adapters.chat.channels.driver import ChannelDriver
from tests.adapters.chat.conformance.driver import PEOPLE
from tests.fakes.slack import GENERAL, FakeSlack


@asynccontextmanager
async def connect(tmp_path):
    async with FakeSlack() as server:
        users = [f"U{1001 + person}" for person in PEOPLE]
        yield ChannelDriver(server, "slack", users, GENERAL, "chat.postMessage")
