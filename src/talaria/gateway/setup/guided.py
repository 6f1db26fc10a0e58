"""The set-up as a conversation on a terminal."""

from talaria.gateway import instance
from talaria.gateway.app import App
from talaria.gateway.doctor.platforms import platforms_on
from talaria.gateway.setup import chats, mail
from talaria.gateway.setup.model import choose_model, drop_chat_choice
from talaria.gateway.setup.owner import Crowning, receiving
from talaria.gateway.setup.steps import RESTART, Guide

_PLATFORMS = {
    "telegram": chats.add_telegram,
    "slack": chats.add_slack,
    "discord": chats.add_discord,
    "email": mail.add_email,
}


async def run_guided(guide: Guide) -> None:
    console, config = guide.console, guide.editor.config
    console.say(f"This sets up Talaria in {config.home.root}.")
    console.say("Each step is saved once it works. Ctrl-C leaves, and you can come back.")
    console.heading("Step 1 of 3: the model")
    new_model = await choose_model(guide)
    console.heading("Step 2 of 3: where to reach it")
    changed = await _add_platforms(guide)
    console.heading("Step 3 of 3: its owner")
    async with App.open(config, sweep=False) as app:
        if new_model:
            await drop_chat_choice(app, guide.editor.profile)
        crowning = Crowning(app, console)
        if not (unowned := await crowning.unowned()):
            where = "the web chat, the terminal and each platform that is connected"
            console.verdict("ok", f"There is an owner in {where}.")
        if "email" in unowned:
            unowned.remove("email")
            await crowning.ask_for_address()
    if changed and instance.running(config.home):
        console.verdict("warning", RESTART)
        if unowned:
            console.say("If the restart ends this set-up, as in a container, run it again.")
            console.ask("Press Enter once it has restarted")
    if unowned:
        await _crown(guide, unowned)
    _what_next(guide)


async def _add_platforms(guide: Guide) -> bool:
    """Says whether their settings were changed."""
    before = guide.editor.config()
    while True:
        on = platforms_on(guide.editor.config())
        options = {f"{n.title()}{' (connected)' if n in on else ''}": n for n in _PLATFORMS}
        done = "Done" if on else "Done: the web chat and the terminal are enough"
        name = guide.console.choose({**options, done: ""}, len(options) + 1 if on else 1)
        if not name:
            return any(before.platform(n) != guide.editor.config().platform(n) for n in on)
        guide.console.heading(name.title())
        await _PLATFORMS[name](guide)
        guide.console.say("\nAnother?")


async def _crown(guide: Guide, platforms: list[str]) -> None:
    console, crowned = guide.console, False
    async with receiving(guide.editor.config) as app:
        crowning = Crowning(app, console)
        for platform in platforms:
            code = await crowning.offer_code(platform)
            crowned |= await crowning.wait_for(code, skippable=True)
        if crowned:
            console.say("\nThe bot is answering, so say hello to it. Enter finishes the set-up.")
            await console.enter_pressed()


def _what_next(guide: Guide) -> None:
    commands = {"talaria doctor": "check everything"}
    if not instance.running(guide.editor.config.home):
        starting = {
            "talaria": "start it, and open the web chat",
            "talaria service install": "keep it running, and start it at login",
        }
        commands = starting | commands
        guide.console.heading("Talaria is set up. It answers only while it runs:")
    else:
        guide.console.heading("Talaria is set up, and running.")
    for command, purpose in commands.items():
        print(f"  {command:26}{purpose}")
