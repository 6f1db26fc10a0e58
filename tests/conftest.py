import pytest
import structlog

from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.harness import Gateway

# The default renderer prints every local variable of a traceback, which can take a minute.
structlog.configure(
    processors=[
        structlog.processors.add_log_level,
        structlog.processors.format_exc_info,
        structlog.processors.KeyValueRenderer(),
    ]
)


def echo(body):
    """Repeats the last line that the model was sent."""
    content = body["messages"][-1]["content"]
    text = content if isinstance(content, str) else content[-1].get("text", "")
    return f"echo: {text.splitlines()[-1]}"


@pytest.fixture
async def gateway(tmp_path):
    """Not yet started. Its model echoes, unless the test scripts it."""
    async with FakeTelegram() as telegram, FakeModel(echo) as model:
        gateway = Gateway(tmp_path / "home", telegram, model)
        yield gateway
        await gateway.stop()
