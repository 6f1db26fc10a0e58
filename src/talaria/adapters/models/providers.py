"""Where each provider lives, and how it wants to be addressed."""

from urllib.parse import urlsplit

from talaria.adapters.http import Http
from talaria.adapters.models.anthropic import AnthropicModel
from talaria.adapters.models.base import HttpModel
from talaria.adapters.models.endpoint import Endpoint
from talaria.adapters.models.ollama import OllamaModel
from talaria.adapters.models.openai import OpenAIModel
from talaria.config.sections.models import OLLAMA_PORT, ModelSettings, Provider, ProviderKeys

HOSTED: dict[Provider, str] = {
    "anthropic": "https://api.anthropic.com/v1",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
PATIENCE_SECONDS = 300
LOCAL_PATIENCE_SECONDS = 900  # a CPU can take minutes to read a long prompt
ANTHROPIC_VERSION = "2023-06-01"  # the one that compatible servers know too


def implied_provider(settings: ModelSettings) -> Provider | None:
    """The provider that the settings name, or that their address or key gives away."""
    if settings.provider:
        return settings.provider
    if settings.base_url:
        url = urlsplit(settings.base_url)
        known = {urlsplit(address).hostname: name for name, address in HOSTED.items()}
        return "ollama" if url.port == OLLAMA_PORT else known.get(url.hostname, "openai")
    if settings.api_key:
        prefixes: dict[str, Provider] = {"sk-ant-": "anthropic", "sk-or-v": "openrouter"}
        return prefixes.get(settings.api_key.get_secret_value()[:7], "openai")
    return None


def connect(
    http: Http, provider: Provider, settings: ModelSettings, keys: ProviderKeys
) -> HttpModel:
    settings = settings.model_copy(update={"provider": provider})
    secret = settings.api_key or keys.of(provider)
    key = secret.get_secret_value() if secret else ""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    if provider == "ollama":
        url = _without(settings.base_url or keys.ollama_host, "/v1", "/api")
        patience = settings.timeout_seconds or LOCAL_PATIENCE_SECONDS
        return OllamaModel(settings, Endpoint(http, url, headers, patience))
    url = _without(settings.base_url or HOSTED[provider], "/chat/completions", "/messages")
    patience = settings.timeout_seconds or PATIENCE_SECONDS
    if provider != "anthropic":
        return OpenAIModel(settings, Endpoint(http, url, headers, patience))
    url = _without(url, "/v1") + "/v1"
    own = {"x-api-key": key, "anthropic-version": ANTHROPIC_VERSION}
    headers = own if url == HOSTED[provider] else own | headers  # others differ in what they read
    return AnthropicModel(settings, Endpoint(http, url, headers, patience))


def _without(url: str, *endings: str) -> str:
    """People paste an address with more of its path than is wanted."""
    url = url.rstrip("/")
    for ending in endings:
        url = url.removesuffix(ending)
    return url
