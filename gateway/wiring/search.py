"""The search index and the memory providers."""

from talaria.adapters.embeddings.source import ModelSource
from talaria.adapters.memory_providers.local import Local
from talaria.adapters.memory_providers.registry import ProviderRegistry
from talaria.core.lessons.matching import LessonMatcher
from talaria.core.people.access import WorkspaceAccess
from talaria.core.search.commands import search_command
from talaria.core.search.indexer import Indexer, IndexMaintenance
from talaria.core.search.providers.commands import ProviderCommands
from talaria.core.search.providers.recall import ProviderRecall
from talaria.core.search.providers.sync import ProviderSync
from talaria.core.search.rerankers import Rerankers
from talaria.core.search.reranking import Reranking
from talaria.core.search.search import Search
from talaria.core.search.semantic import SemanticSearch
from talaria.core.search.short_texts import ShortTexts
from talaria.core.search.store.full_text import SqliteFullText
from talaria.core.search.store.postgres import PostgresFullText
from talaria.core.search.tool import SessionSearch
from talaria.gateway.wiring.runtime import Reload, Runtime


def build_search(
    rt: Runtime, access: WorkspaceAccess, matcher: LessonMatcher, reload: Reload
) -> Search:
    db, clock = rt.db, rt.clock
    full_text = PostgresFullText() if db.dialect == "postgres" else SqliteFullText()
    settings = rt.config().recall
    source = None if settings.embeddings == "off" else ModelSource(settings, rt.home)
    semantic = SemanticSearch(db, source, clock)
    reranking = Reranking(db, Rerankers(semantic, clock))
    maintenance = IndexMaintenance(db, Indexer(db, full_text), rt.dispatcher, clock)
    search = Search(db, rt.config, access, clock, full_text, maintenance, semantic, reranking)
    rt.dispatcher.add(maintenance.queue)
    rt.hooks.removed.append(maintenance.removed)
    rt.hooks.audience_moved.append(maintenance.audience_moved)
    rt.tools.add(SessionSearch(db, search).tool)
    rt.commands.add(search_command(search))
    rt.closing.push_async_callback(semantic.aclose)
    rt.closing.push_async_callback(reranking.rerankers.aclose)
    short_texts = ShortTexts(semantic, clock)
    matcher.meanings = short_texts.nearness
    rt.closing.push_async_callback(short_texts.aclose)
    _add_providers(rt, search, reload)
    return search


def _add_providers(rt: Runtime, search: Search, reload: Reload) -> None:
    db, config, hooks = rt.db, rt.config, rt.hooks
    registry = ProviderRegistry(config, Local(search))
    sync = ProviderSync(db, config, rt.clock, rt.dispatcher, registry)
    hooks.turn_context.append(ProviderRecall(db, config, rt.clock, registry).turn_context)
    hooks.turn_ended.append(sync.turn_ended)
    hooks.removed.append(sync.removed)
    hooks.audience_moved.append(sync.audience_moved)
    rt.dispatcher.add(sync.queue)
    rt.commands.add(*ProviderCommands(db, config, registry, reload).all())
    rt.closing.push_async_callback(registry.aclose)
