"""The commands that every gateway has."""

from talaria.core.commands.assistant import AssistantCommands
from talaria.core.commands.conversation import ConversationCommands
from talaria.core.commands.help import help_commands
from talaria.core.commands.people import OwnCommands, PeopleCommands
from talaria.core.commands.status import StatusCommands
from talaria.gateway.app import App


def install(app: App) -> None:
    async def adopt_only_owner() -> None:
        async with app.db.transaction() as tx:
            await app.accounts.adopt_only_owner(tx)

    app.on_open.append(adopt_only_owner)
    app.commands.add(
        *help_commands(app.commands),
        *ConversationCommands(app.db, app.config, app.sessions, app.hooks).all(),
        *StatusCommands(app.db, app.models, app.outbox, app.hooks).all(),
        *AssistantCommands(app.db, app.config, app.models, app.sessions, app.reload).all(),
        *OwnCommands(app.db, app.people, app.accounts, app.codes).all(),
        *PeopleCommands(app.db, app.people, app.codes, app.outbox).all(),
    )
