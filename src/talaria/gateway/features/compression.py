"""Compression, and `/compress`."""

from talaria.core.conversation.compression import Compression
from talaria.gateway.app import App


def install(app: App) -> Compression:
    compression = Compression(app.db, app.config, app.models, app.tools, app.sessions, app.clock)
    app.hooks.make_room.append(compression.make_room)
    app.hooks.person_forgotten.append(compression.person_forgotten)
    app.commands.add(compression.command)
    return compression
