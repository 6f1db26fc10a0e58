"""Connecting Telegram, Slack and Discord."""

import json
from contextlib import aclosing, suppress
from functools import partial

from talaria.config.loading import Config
from talaria.config.settings import Settings
from talaria.core.errors import TalariaError
from talaria.gateway.app import App
from talaria.gateway.doctor.platforms import try_platform
from talaria.gateway.setup.editor import Changes
from talaria.gateway.setup.steps import Guide


async def add_telegram(guide: Guide) -> None:
    guide.console.steps(
        "Open https://t.me/BotFather and send /newbot.",
        "Give the bot a name, and copy the token in the answer.",
    )
    if await _token(guide, "telegram"):
        guide.console.say("For use in groups, also send /setprivacy there, and choose Disable.")


async def add_discord(guide: Guide) -> None:
    guide.console.steps(
        "At https://discord.com/developers/applications choose New Application.",
        "Under Bot, turn on Message Content Intent.",
        "Press Reset Token, and copy the token.",
    )
    if await _token(guide, "discord"):
        with suppress(TalariaError):  # a token that was kept although it fails
            guide.console.say(await discord_invitation(guide.editor.settings))


async def add_slack(guide: Guide) -> None:
    def ask(now: Settings) -> Changes:
        app = guide.secret("App-level token, xapp-...", now.slack.app_token)
        if not (bot := app and guide.secret("Bot token, xoxb-...", now.slack.bot_token)):
            return {}
        if app.startswith("xoxb-") and bot.startswith("xapp-"):
            app, bot = bot, app
        return {"slack.app_token": app, "slack.bot_token": bot}

    # On one line, which can be selected at once and pushes nothing off the screen.
    print(f"\n{await slack_manifest(guide.editor.config, indent=None)}\n")
    guide.console.steps(
        "At https://api.slack.com/apps choose Create New App, then From a manifest, and paste "
        "the JSON above. `talaria setup --slack-manifest` prints it alone.",
        "Under Basic Information, make an app-level token with the scope connections:write.",
        "Under Install App, install it, and copy the bot token.",
    )
    if changes := await guide.obtain(ask, partial(try_platform, "slack")):
        guide.save(changes)


async def slack_manifest(config: Config, indent: int | None) -> str:
    from talaria.adapters.chat.slack import manifest

    async with App.open(config, sweep=False) as app:
        return json.dumps(manifest(app.commands.menu()), indent=indent)


async def discord_invitation(settings: Settings) -> str:
    from talaria.adapters.chat.discord import invitation
    from talaria.adapters.chat.discord.api import Rest

    async with aclosing(Rest(settings.discord)) as rest:
        application = (await rest.client()).application_id
    assert application
    return f"Add the bot to your server at this address:\n{invitation(application)}"


async def _token(guide: Guide, platform: str) -> bool:
    def ask(now: Settings) -> Changes:
        token = guide.secret("Bot token", getattr(now, platform).token)
        return {f"{platform}.token": token} if token else {}

    if changes := await guide.obtain(ask, partial(try_platform, platform)):
        guide.save(changes)
    return bool(changes)
