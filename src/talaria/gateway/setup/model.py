"""Choosing a model."""

from collections.abc import Callable
from functools import partial

from talaria.adapters.models.providers import HOSTED, implied_provider
from talaria.config.sections.models import ModelSettings, Provider
from talaria.config.settings import Settings
from talaria.core.store import marks
from talaria.gateway.app import App
from talaria.gateway.doctor.findings import Finding
from talaria.gateway.doctor.models import try_model
from talaria.gateway.setup.editor import Changes
from talaria.gateway.setup.steps import Guide, report

NO_MODEL: Changes = {
    f"model.{key}": None for key in ModelSettings.model_fields if key != "timeout_seconds"
}
"""Another model's address, key, window and prices must not outlive it."""

_KEY_PAGES = {
    "anthropic": "https://console.anthropic.com/settings/keys",
    "openai": "https://platform.openai.com/api-keys",
    "openrouter": "https://openrouter.ai/keys",
}


async def trial(settings: Settings) -> Finding:
    return await try_model("model", settings.model, settings)


async def choose_model(guide: Guide) -> bool:
    """Says whether it was changed."""
    questions: dict[str, Callable[[Settings], Changes]] = {
        "Anthropic": partial(_hosted, guide, "anthropic"),
        "OpenAI": partial(_hosted, guide, "openai"),
        "OpenRouter": partial(_hosted, guide, "openrouter"),
        "Ollama": partial(_ollama, guide),
        "Another OpenAI-compatible server": partial(_server, guide),
        "Built-in engine (no key; downloads a small model on first use)": _built_in,
    }
    while True:
        ask = guide.console.choose({_keeping(guide.editor.settings): None, **questions})
        if ask is None:
            guide.console.say("Checking...")
            report(guide.console, await trial(guide.editor.settings))
            return False
        if changes := await guide.obtain(ask, trial):
            guide.save(changes)
            return True


def _keeping(settings: Settings) -> str:
    model = settings.model
    keyed = (provider for provider in HOSTED if settings.keys.of(provider))
    if provider := implied_provider(model) or next(keyed, None):
        return f"Keep {model.name or 'the default model'} ({model.base_url or provider})"
    return "Leave it to Talaria: Ollama if it is running, or else the built-in engine"


def _hosted(guide: Guide, provider: Provider, now: Settings) -> Changes:
    guide.console.say(f"Keys are at {_KEY_PAGES[provider]}")
    same = implied_provider(now.model) == provider and not now.model.base_url
    present = (now.model.api_key if same else None) or now.keys.of(provider)
    if not (key := guide.secret("API key", present)):
        return {}
    name = _name(guide, now, same)
    return {**NO_MODEL, "model.provider": provider, "model.name": name, f"keys.{provider}": key}


def _ollama(guide: Guide, now: Settings) -> Changes:
    same = implied_provider(now.model) == "ollama"
    url = guide.value(
        "Address", "model.base_url", (same and now.model.base_url) or now.keys.ollama_host
    )
    name = _name(guide, now, same)
    return {**NO_MODEL, "model.provider": "ollama", "model.base_url": url, "model.name": name}


def _server(guide: Guide, now: Settings) -> Changes:
    question = "Address" if now.model.base_url else "Address, such as http://localhost:8000/v1"
    if not (url := guide.value(question, "model.base_url", now.model.base_url or "")):
        return {}
    same = url == now.model.base_url
    key = guide.secret("API key, if it needs one", now.model.api_key if same else None)
    name = _name(guide, now, same)
    kept = {} if same and name == now.model.name else NO_MODEL
    return {**kept, "model.base_url": url, "model.api_key": key or None, "model.name": name}


def _built_in(now: Settings) -> Changes:
    return {**NO_MODEL, "model.provider": "embedded"}


def _name(guide: Guide, now: Settings, same_server: bool) -> str | None:
    name = guide.console.ask("Model", (same_server and now.model.name) or "automatic")
    return None if name.lower() == "automatic" else name


async def drop_chat_choice(app: App, profile: str) -> None:
    """A choice made with `/model` would outrank the new one."""
    async with app.db.transaction() as tx:
        marks.remove(tx, f"model:{profile}")
