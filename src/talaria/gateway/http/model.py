"""`/api/model`: take a key or an Ollama address, with no restart.

This is no chat command, because a command's text passes through the inbox, and a key must not.
"""

import asyncio
from typing import Literal

from aiohttp import web
from pydantic import BaseModel

from talaria.config.aliases import ALIASES, variable_for
from talaria.config.files import BadSettings, update_env, update_yaml
from talaria.config.home import DEFAULT_PROFILE
from talaria.config.sections.models import ModelSettings, ProviderKeys
from talaria.core.errors import Invalid, TalariaError
from talaria.core.masking import Masker
from talaria.core.parts import ModelRequest, Text, WireMessage
from talaria.gateway.app import App
from talaria.gateway.http.wire import checked, profile_of, to_the_end

CHECK_SECONDS = 30
_REPLACED = tuple(
    f"model.{key}" for key in ("provider", "name", "base_url", "api_key", "context_tokens")
)


class Choice(BaseModel):
    provider: Literal["anthropic", "openai", "openrouter", "ollama"]
    key: str = ""
    address: str = ""
    name: str = ""

    @property
    def field(self) -> str:
        """Its place in `ProviderKeys`."""
        return "ollama_host" if self.provider == "ollama" else self.provider

    @property
    def value(self) -> str:
        return (self.address if self.provider == "ollama" else self.key).strip()

    @property
    def variable(self) -> str:
        return next(name for name, key in ALIASES.items() if key == f"keys.{self.field}")


async def connect(app: App, request: web.Request) -> web.Response:
    profile, choice = profile_of(app, request), checked(Choice, await request.read())
    if not choice.value and choice.provider != "ollama":
        raise Invalid("Paste the key first.")
    for name in (choice.variable, *map(variable_for, _REPLACED)):
        if app.config.environ.get(name):
            raise Invalid(f"{name} is set in Talaria's environment, which outranks this page.")
    await _try_out(app, choice)
    try:
        await to_the_end(_save(app, profile, choice))
    except BadSettings as error:
        raise Invalid(str(error)) from None
    return web.json_response({"model": app.mask(app.models.chain(profile)[0].status())})


async def _try_out(app: App, choice: Choice) -> None:
    """What works now is not given up for what does not."""
    keys = checked(ProviderKeys, {choice.field: choice.value})
    settings = ModelSettings(provider=choice.provider, name=choice.name.strip() or None)
    model = app.models.build(settings, keys)
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            await model.describe()
            if choice.provider != "ollama":  # a list of models may be open to any key
                greeting = WireMessage("user", (Text("Say OK."),))
                await model.complete(ModelRequest((), (greeting,), max_tokens=16), lambda _: None)
    except TimeoutError:
        raise Invalid(f"There was no answer within {CHECK_SECONDS} seconds.") from None
    except TalariaError as error:
        raise Invalid(Masker([choice.key.strip()])(str(error))) from None
    finally:
        await model.aclose()


async def _save(app: App, profile: str, choice: Choice) -> None:
    home = app.home
    path = home.config if profile == DEFAULT_PROFILE else home.profile(profile) / "config.yaml"
    chosen = {"model.provider": choice.provider, "model.name": choice.name.strip() or None}
    cleared = dict.fromkeys(map(variable_for, _REPLACED))
    await asyncio.to_thread(update_env, home.env, cleared | {choice.variable: choice.value or None})
    await asyncio.to_thread(update_yaml, path, dict.fromkeys(_REPLACED) | chosen)
    await app.reload()
    await app.command_runner.run_local(profile, "/model reset", "api")
