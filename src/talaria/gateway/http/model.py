"""`/api/model`: take a key or an Ollama address, with no restart.

This is no chat command, because a command's text passes through the inbox, and a key must not.
"""

import asyncio
from typing import Literal

from aiohttp import web
from pydantic import BaseModel

from talaria.config.aliases import names_for
from talaria.config.files import BadSettings
from talaria.core.errors import Invalid
from talaria.gateway import logs
from talaria.gateway.app import App
from talaria.gateway.http.wire import checked, profile_of, to_the_end
from talaria.gateway.setup.editor import Changes, Editor
from talaria.gateway.setup.model import NO_MODEL, drop_chat_choice, trial


class Choice(BaseModel):
    provider: Literal["anthropic", "openai", "openrouter", "ollama"]
    key: str = ""
    address: str = ""
    name: str = ""

    def changes(self) -> Changes:
        chosen = {
            **NO_MODEL,
            "model.provider": self.provider,
            "model.name": self.name.strip() or None,
        }
        if self.provider == "ollama":
            return chosen | {"keys.ollama_host": self.address.strip() or None}
        if not self.key.strip():
            raise Invalid("Paste the key first.")
        return chosen | {f"keys.{self.provider}": self.key.strip()}


async def connect(app: App, request: web.Request) -> web.Response:
    """What works now is not given up for what does not, so the choice is tried first."""
    editor = Editor(app.config, profile_of(app, request))
    changes = checked(Choice, await request.read()).changes()
    for key, value in changes.items():
        for name in names_for(key):
            if app.config.environ.get(name, "").strip() not in ("", value):
                raise Invalid(f"{name} is set in Talaria's environment, which outranks this page.")
    try:
        finding = await trial(await asyncio.to_thread(editor.preview, changes))
        if finding.state == "failed":
            raise Invalid(logs.mask(finding.detail))
        await to_the_end(_save(app, editor, changes))
    except BadSettings as error:
        raise Invalid(logs.mask(str(error))) from None
    return web.json_response({"model": app.mask(app.models.chain(editor.profile)[0].status())})


async def _save(app: App, editor: Editor, changes: Changes) -> None:
    await asyncio.to_thread(editor.save, changes)
    await drop_chat_choice(app, editor.profile)
    await app.models.refresh()
    await app.reload()
