"""Each platform's credentials and permissions. An SDK is imported only when its platform is on."""

from importlib import import_module

from talaria.config.home import Home
from talaria.config.settings import PLATFORMS, Settings
from talaria.gateway.doctor.findings import Finding, attempt

_USUALLY_PROVEN = "The token works, for {}."
_PROVEN = {
    "slack": "Both tokens work, for {}, and no scope is missing.",
    "discord": "The token works, for {}, and the Message Content Intent is on.",
    "email": "{}.",
}


def platforms_on(settings: Settings) -> list[str]:
    return [name for name in PLATFORMS if (section := settings.platform(name)) and section.enabled]


async def bot_name(platform: str, settings: Settings) -> str:
    name: str = await import_module(f"talaria.adapters.chat.{platform}").check(
        settings.platform(platform)
    )
    return name


async def try_platform(platform: str, settings: Settings) -> Finding:
    async def trial() -> Finding:
        said = await (
            _mail_logins(settings) if platform == "email" else bot_name(platform, settings)
        )
        return Finding(platform, "ok", _PROVEN.get(platform, _USUALLY_PROVEN).format(said))

    return await attempt(platform, trial(), "`talaria setup` takes new credentials.")


async def mail_authentication(settings: Settings) -> Finding:
    from talaria.adapters.chat.email.checks import newest_authserv_id

    check, trusted = "mail senders", (settings.email.authserv_id or "").strip().lower()
    remedy = "Run `talaria setup` and choose Email: it reads the name off a test mail."

    async def trial() -> Finding:
        if not trusted:
            return Finding(check, "failed", "With no email.authserv_id, none is trusted.", remedy)
        seen = await newest_authserv_id(settings.email, Home(settings.home))
        if seen == trusted:
            return Finding(check, "ok", f"{trusted} checked the sender of the newest mail.")
        if seen:
            detail = f"The newest mail was checked by {seen}, but {trusted} is the one trusted."
            return Finding(check, "warning", detail, remedy)
        detail = "There is no mail, or the newest has no Authentication-Results header."
        return Finding(check, "warning", detail, "Send the assistant a mail, and check again.")

    return await attempt(check, trial(), remedy)


async def _mail_logins(settings: Settings) -> str:
    """The logins alone: whom the account trusts is a check of its own."""
    from talaria.adapters.chat.email.checks import check

    account = settings.email.model_copy(update={"authserv_id": "unknown"})
    return (await check(account, Home(settings.home))).partition(";")[0]
