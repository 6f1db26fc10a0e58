"""Search: the index, `session_search` and `/search`."""

from talaria.adapters.embeddings.source import ModelSource
from talaria.core.knowledge.recall.command import search_command
from talaria.core.knowledge.recall.indexer import Indexer
from talaria.core.knowledge.recall.meaning import Meaning
from talaria.core.knowledge.recall.search import Search
from talaria.core.knowledge.recall.upkeep import Upkeep
from talaria.core.store.full_text import Fts5
from talaria.core.store.full_text_postgres import Gin
from talaria.core.tools.session_search import SessionSearch
from talaria.gateway.app import App


def install(app: App) -> Search:
    db, clock = app.db, app.clock
    full_text = Gin() if db.dialect == "postgres" else Fts5()
    setting = app.config().recall.embeddings
    meaning = Meaning(db, None if setting == "off" else ModelSource(setting, app.home), clock)
    upkeep = Upkeep(db, Indexer(db, full_text), app.dispatcher, clock)
    search = Search(db, app.config, clock, full_text, upkeep, meaning)
    app.dispatcher.add(upkeep.queue)
    app.hooks.messages_changed.append(upkeep.messages_changed)
    app.hooks.audience_moved.append(upkeep.audience_moved)
    app.tools.add(SessionSearch(db, search).tool)
    app.commands.add(search_command(search))
    app.closing.push_async_callback(meaning.aclose)
    return search
