"""The skill catalogue, and the skills and notes that ride on a turn."""

from talaria.core.knowledge.catalogue import Catalogue
from talaria.gateway.app import App
from talaria.gateway.features import knowledge


def install(app: App) -> Catalogue:
    known = app.use(knowledge.install)
    catalogue = Catalogue(known.library)
    app.hooks.context_layer.append(catalogue.layer)
    app.hooks.riders += [catalogue.skills_rider, catalogue.notes_rider]
    known.skills.rankers.append(catalogue.search)
    return catalogue
