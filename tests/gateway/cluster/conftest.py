import pytest

from tests.cluster import Cluster


@pytest.fixture
async def cluster(postgres_url, gateway, tmp_path):
    async with Cluster(tmp_path, gateway.telegram, gateway.model, postgres_url) as nodes:
        yield nodes
