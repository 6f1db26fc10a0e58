import pytest

from tests.core.learning.outcomes.practice import Practice


@pytest.fixture
def unstarted(gateway):
    return Practice(gateway)


@pytest.fixture
async def practice(unstarted):
    return await unstarted.start(release="")
