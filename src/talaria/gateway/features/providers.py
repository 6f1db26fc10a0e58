"""Memory providers."""

from talaria.adapters.memory_providers.local import Local
from talaria.adapters.memory_providers.registry import ProviderRegistry
from talaria.core.knowledge.recall.provider_commands import ProviderCommands
from talaria.core.knowledge.recall.providers import ProviderRecall
from talaria.core.knowledge.recall.sync import ProviderSync
from talaria.gateway.app import App
from talaria.gateway.features import recall


def install(app: App) -> ProviderRegistry:
    db, config, hooks = app.db, app.config, app.hooks
    registry = ProviderRegistry(config, Local(app.use(recall.install)))
    sync = ProviderSync(db, config, app.clock, app.dispatcher, registry)
    hooks.riders.append(ProviderRecall(db, config, app.clock, registry).rider)
    hooks.turn_ended.append(sync.turn_ended)
    hooks.messages_changed.append(sync.messages_changed)
    hooks.audience_moved.append(sync.audience_moved)
    hooks.person_forgotten.append(sync.person_forgotten)
    app.dispatcher.add(sync.queue)
    app.commands.add(*ProviderCommands(db, config, registry, app.reload).all())
    app.closing.push_async_callback(registry.aclose)
    return registry
