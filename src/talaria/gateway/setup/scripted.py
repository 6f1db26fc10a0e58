"""The set-up from flags: it asks nothing, and saves all or nothing."""

from collections.abc import Sequence

from talaria.adapters.models.providers import HOSTED, implied_provider
from talaria.config.settings import PLATFORMS, Settings
from talaria.core.errors import Refused
from talaria.gateway import instance
from talaria.gateway.app import App
from talaria.gateway.doctor.findings import Finding
from talaria.gateway.doctor.platforms import mail_authentication, platforms_on, try_platform
from talaria.gateway.setup import model
from talaria.gateway.setup.chats import discord_invitation
from talaria.gateway.setup.editor import Changes, Editor
from talaria.gateway.setup.owner import Crowning, receiving
from talaria.gateway.setup.steps import RESTART, Guide, report


async def apply(guide: Guide, given: Changes, owners: Sequence[str], *, check: bool) -> None:
    editor, console = guide.editor, guide.console
    changes = _completed(editor, given, owners)
    before, settings = editor.settings, editor.preview(changes)
    sections = {key.partition(".")[0] for key in changes}
    for finding in await _findings(settings, sections) if check else ():
        if finding.state == "failed":
            raise Refused(f"Nothing was saved. {finding.check}: {finding.detail}")
        report(console, finding)
    guide.save(changes)
    console.say(f"Saved in {editor.config.home.root}.")
    if check and "discord" in sections and settings.discord.enabled:
        console.say(await discord_invitation(settings))
    changed = any(before.platform(name) != settings.platform(name) for name in PLATFORMS)
    if changed and instance.running(editor.config.home):
        console.verdict("warning", RESTART)
    if settings.model != before.model:
        async with App.open(editor.config, sweep=False) as app:
            await model.drop_chat_choice(app, editor.profile)


async def offer_code(guide: Guide, *, wait: bool) -> None:
    """One code, which works on any platform but email."""
    config = guide.editor.config
    async with receiving(config) if wait else App.open(config, sweep=False) as app:
        crowning = Crowning(app, guide.console)
        if not (unowned := [name for name in await crowning.unowned() if name != "email"]):
            return
        code = await crowning.offer_code(unowned[0])
        if wait and not await crowning.wait_for(code, skippable=False):
            raise Refused("The code expired before anybody sent it.")
    if not wait and not instance.running(config.home):
        guide.console.say("Start Talaria first, with `talaria run`.")


def _completed(editor: Editor, given: Changes, owners: Sequence[str]) -> Changes:
    """With what follows from them: a new server drops the old one's settings."""
    changes, now = dict(given), editor.settings
    server = {"model.provider": implied_provider(now.model), "model.base_url": now.model.base_url}
    if any(changes.get(key, old) != old for key, old in server.items()):
        changes = {**model.NO_MODEL, **changes}
    elif changes.get("model.name", now.model.name) != now.model.name:
        changes = {"model.context_tokens": None, **changes}
    if key := changes.get("model.api_key"):
        wanted = editor.preview(changes).model
        if (provider := implied_provider(wanted)) in HOSTED and not wanted.base_url:
            changes |= {"model.provider": provider, "model.api_key": None, f"keys.{provider}": key}
    if owners:
        listed = editor.preview({"owners": ",".join([*now.owners, *owners])}).owners
        changes["owners"] = ", ".join(dict.fromkeys(listed))
    return changes


async def _findings(settings: Settings, sections: set[str]) -> list[Finding]:
    findings = [await model.trial(settings)] if sections & {"model", "keys"} else []
    for name in platforms_on(settings):
        if name in sections:
            findings.append(await try_platform(name, settings))
    if "email" in sections and settings.email.enabled:
        findings.append(await mail_authentication(settings))
    return findings
