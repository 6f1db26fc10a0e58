from importlib import import_module
from pathlib import Path

import pytest

PLATFORMS = sorted(path.stem for path in (Path(__file__).parent / "drivers").glob("*.py"))


@pytest.fixture(params=PLATFORMS)
async def chat(request, gateway, tmp_path):
    """A platform's driver, with `gateway` set to serve that platform alone."""
    module = import_module(f"tests.adapters.chat.conformance.drivers.{request.param}")
    async with module.connect(tmp_path) as driver:
        gateway.settings |= {"telegram.token": None, "owners": None}
        for variable, value in driver.env.items():
            gateway.settings[variable.removeprefix("TALARIA_").lower().replace("__", ".")] = value
        yield driver
        await gateway.stop()
