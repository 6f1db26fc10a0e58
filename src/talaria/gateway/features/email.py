"""Email. Unlike the other platforms it keeps rows of its own, so it is wired as a feature."""

from talaria.config.settings import identity
from talaria.core.store import email as store
from talaria.gateway.app import App


def install(app: App) -> None:
    # Rows from when email was on must follow their people while it is off, too.
    app.hooks.person_forgotten.append(store.forget_person)
    app.hooks.audience_moved.append(store.move_secret)
    if app.config().email.enabled:
        _connect(app)


def _connect(app: App) -> None:
    from talaria.adapters.chat.email.account import Account
    from talaria.adapters.chat.email.adapter import EmailAdapter
    from talaria.adapters.chat.email.commands import EmailCommands

    async def admits(address: str) -> bool:
        return await app.people.admits(app.db, identity("email", address))

    rows = store.EmailStore(app.db)
    account = Account(app.config().email, app.clock, app.home)
    app.platforms.add(EmailAdapter(account, rows, admits, app.clock))
    commands = EmailCommands(app.config, rows)
    app.commands.add(*commands.all())
    app.hooks.status_lines.append(commands.status)
