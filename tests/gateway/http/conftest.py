import pytest

from tests.gateway.http.client import Client


@pytest.fixture
async def client(gateway):
    """Speaks to the gateway with its token, once the test has started it."""
    client = Client(gateway)
    yield client
    await client.session.close()
